enum { $DONE, $DISPATCH, $READ_FLAGS, $REPEAT, $END_REPEAT, $WHILE, $END_WHILE };

/* A loop is a row before its steps and a row after them, and each has the other's position as its partner. */
typedef struct $step {
    int kind;
    int number; /* Of the entry point, the counter or the flag. */
    int partner;
    int barrier;
} $step;

$tables

/* A place in the program. Each time that $next gives $DISPATCH, the members without a final _ describe it. */
typedef struct $cursor {
    const char *refusal; /* If this is not NULL, there are no steps. */
    int entry;           /* A position in $entry_points. */
    int barrier;         /* Whether it must wait for the dispatches before it. */
    uint32_t groups[3];
    //<push
    $push push;
    //>push
    //<images
    int32_t image_sizes_[$image_size_count];
    //>images
    //<flags
    int rounds_ahead_, max_rounds_ahead_;
    //>flags
    int step_;
} $cursor;

static inline $cursor $start($parameters) {
    $cursor cursor;
    memset(&cursor, 0, sizeof cursor);
    cursor.refusal = $refusal($arguments);
    cursor.step_ = cursor.refusal ? $step_count : 0;
    //<push
    cursor.push = *push;
    //>push
    //<images
    $store_image_sizes
    //>images
    //<given_grid
    memcpy(cursor.groups, groups, sizeof cursor.groups);
    //>given_grid
    //<flags
    cursor.max_rounds_ahead_ = $first_rounds_ahead;
    //>flags
    return cursor;
}

/* Gives $DISPATCH, or $DONE at the end. A loop that ends on data also gives $READ_FLAGS, every few rounds. */
static inline int $next($cursor *cursor) {
    while (cursor->step_ < $step_count) {
        const int at = cursor->step_++;
        const $step step = $steps[at];
        //<own_grid
        int64_t counts[3] = {0, 0, 0};
        $counts($cursor_arguments step.kind == $END_REPEAT ? step.partner : at, counts);
        //>own_grid
        if (step.kind == $DISPATCH) {
            cursor->entry = step.number;
            cursor->barrier = step.barrier;
            //<own_grid
            for (int axis = 0; axis < 3; axis++) cursor->groups[axis] = $clamped_count;
            //>own_grid
            return $DISPATCH;
        }
        //<counters
        if (step.kind == $REPEAT) {
            cursor->push.$counters[step.number] = 0;
            if (counts[0] < 1) cursor->step_ = step.partner + 1;
        }
        if (step.kind == $END_REPEAT && cursor->push.$counters[step.number] < counts[0] - 1) {
            cursor->push.$counters[step.number]++;
            cursor->step_ = step.partner + 1;
        }
        //>counters
        //<flags
        if (step.kind == $END_WHILE) {
            cursor->step_ = step.partner + 1;
            if (++cursor->rounds_ahead_ >= cursor->max_rounds_ahead_) {
                if (cursor->max_rounds_ahead_ < $most_rounds_ahead) cursor->max_rounds_ahead_ *= 2;
                return $READ_FLAGS;
            }
        }
        //>flags
    }
    return $DONE;
}
//<flags

/* Leaves the loops that have ended. flags[i] is the word at $flag_offsets[i] in the scratch buffer, read after
   all dispatches so far have run. */
static inline void $resume($cursor *cursor, const int32_t *flags) {
    cursor->rounds_ahead_ = 0;
    for (int at = 0; at < cursor->step_; at++) {
        const $step step = $steps[at];
        if (step.kind == $WHILE && cursor->step_ <= step.partner && !flags[step.number]) {
            cursor->step_ = step.partner + 1;
            cursor->max_rounds_ahead_ = $first_rounds_ahead;
        }
    }
}
//>flags
