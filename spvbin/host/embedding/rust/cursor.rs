/// A loop is a row before its steps and a row after them, and each has the other's position as its partner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum $Step {
    Dispatch { entry: usize, barrier: bool },
    Repeat { counter: usize, partner: usize },
    EndRepeat { counter: usize, partner: usize },
    While { flag: usize, partner: usize },
    EndWhile { flag: usize, partner: usize },
}

$tables

#[derive(Clone, Copy, Debug)]
pub enum $Action {
    Dispatch {
        /// A position in `$ENTRY_POINTS`.
        entry: usize,
        groups: [u32; 3],
        /// Whether it must wait for the dispatches before it.
        barrier: bool,
        //<push
        push: $push,
        //>push
    },
    //<flags
    /// Run the dispatches so far, and then call `resume`.
    ReadFlags,
    //>flags
}

/// A place in the program. It iterates over what the host must do.
#[derive(Clone, Debug)]
pub struct $Cursor {
    step: usize,
    //<push
    push: $push,
    //>push
    image_sizes: [i32; $image_size_count],
    //<given_grid
    groups: [u32; 3],
    //>given_grid
    //<flags
    rounds_ahead: u32,
    max_rounds_ahead: u32,
    //>flags
}

/// The error is that of `$refusal`.
pub fn $start($parameters) -> Result<$Cursor, &'static str> {
    if let Some(reason) = $refusal($arguments) {
        return Err(reason);
    }
    Ok($Cursor {
        step: 0,
        //<push
        push: *push,
        //>push
        image_sizes: [$image_sizes],
        //<given_grid
        groups,
        //>given_grid
        //<flags
        rounds_ahead: 0,
        max_rounds_ahead: $first_rounds_ahead,
        //>flags
    })
}

impl Iterator for $Cursor {
    type Item = $Action;

    fn next(&mut self) -> Option<$Action> {
        loop {
            let at = self.step;
            let step = *$STEPS.get(at)?;
            self.step += 1;
            match step {
                $Step::Dispatch { entry, barrier } => {
                    return Some($Action::Dispatch {
                        entry,
                        //<own_grid
                        groups: $counts($cursor_arguments at).map(|count| $clamped_count),
                        //>own_grid
                        //<given_grid
                        groups: self.groups,
                        //>given_grid
                        barrier,
                        //<push
                        push: self.push,
                        //>push
                    });
                }
                //<counters
                $Step::Repeat { counter, partner } => {
                    self.push.$counters[counter] = 0;
                    if $counts($cursor_arguments at)[0] < 1 {
                        self.step = partner + 1;
                    }
                }
                $Step::EndRepeat { counter, partner } => {
                    if i64::from(self.push.$counters[counter]) + 1 < $counts($cursor_arguments partner)[0] {
                        self.push.$counters[counter] += 1;
                        self.step = partner + 1;
                    }
                }
                //>counters
                //<flags
                $Step::EndWhile { partner, .. } => {
                    self.step = partner + 1;
                    self.rounds_ahead += 1;
                    if self.rounds_ahead >= self.max_rounds_ahead {
                        self.max_rounds_ahead = (2 * self.max_rounds_ahead).min($most_rounds_ahead);
                        return Some($Action::ReadFlags);
                    }
                }
                //>flags
                _ => {}
            }
        }
    }
}
//<flags

impl $Cursor {
    /// Leaves the loops that have ended. `flags[i]` is the word at `$FLAG_OFFSETS[i]` in the scratch buffer, read
    /// after all dispatches so far have run.
    pub fn resume(&mut self, flags: &[i32; $flag_count]) {
        self.rounds_ahead = 0;
        for step in &$STEPS[..self.step] {
            if let $Step::While { flag, partner } = *step {
                if self.step <= partner && flags[flag] == 0 {
                    self.step = partner + 1;
                    self.max_rounds_ahead = $first_rounds_ahead;
                }
            }
        }
    }
}
//>flags
