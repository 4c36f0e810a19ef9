// scf and affine.
#bounds = affine_map<(d0)[s0] -> (d0 + 4, s0)>
#inside = affine_set<(d0)[s0] : (d0 - 1 >= 0, s0 - d0 * 2 == 0)>
func.func @structured(%n: index, %k: i32, %x: f32, %c: i1) {
  %one = arith.constant 1 : index
  %0:2 = scf.for %i = %one to %n step %one iter_args(%a = %x, %b = %k) -> (f32, i32) {
    scf.yield %a, %b : f32, i32
  } {test.unroll}
  scf.for unsigned %i = %k to %k step %k : i32 {
  }
  scf.if %c {
  }
  %1 = scf.if %c -> f32 {
    scf.yield %x : f32
  } else {
    scf.yield %0#0 : f32
  }
  %2:2 = scf.while (%a = %k) : (i32) -> (i32, f32) {
    scf.condition(%c) %a, %x : i32, f32
  } do {
  ^bb0(%a: i32, %b: f32):
    scf.yield %a : i32
  } attributes {test.note}
  %3 = scf.index_switch %n -> i32
  case 2 {
    scf.yield %k : i32
  }
  case -5 {
    scf.yield %2#0 : i32
  }
  default {
    scf.yield %k : i32
  }
  %4 = scf.execute_region -> i32 {
    scf.yield %k : i32
  }
  scf.parallel (%i, %j) = (%one, %one) to (%n, %n) step (%one, %one) {
  }
  %5:2 = scf.parallel (%i) = (%one) to (%n) step (%one) init (%x, %k) -> (f32, i32) {
    scf.reduce(%x, %k : f32, i32) {
    ^bb0(%a: f32, %b: f32):
      scf.reduce.return %a : f32
    }, {
    ^bb0(%a: i32, %b: i32):
      scf.reduce.return %b : i32
    }
  }
  scf.forall (%i, %j) in (%n, 4) {
  } {mapping = [#gpu.thread<x>, #gpu.thread<y>]}
  scf.forall (%i) = (2) to (%n) step (3) {
  }
  return
}
func.func @affine(%m: memref<?x8xf32>, %n: index, %x: f32) {
  %0 = affine.for %i = 0 to %n step 2 iter_args(%a = %x) -> (f32) {
    affine.for %j = max #bounds(%i)[%n] to min #bounds(%i)[%n] {
      %v = affine.load %m[%i * 2 + symbol(%n), %j mod 8] : memref<?x8xf32>
      affine.store %v, %m[%i floordiv 4, 3] : memref<?x8xf32>
      %w = affine.vector_load %m[%i, %j] : memref<?x8xf32>, vector<4xf32>
      affine.vector_store %w, %m[%j, %j] : memref<?x8xf32>, vector<4xf32>
      affine.prefetch %m[%i, %j], write, locality<1>, instr : memref<?x8xf32>
    }
    %1 = affine.if #inside(%i)[%n] -> f32 {
      affine.yield %a : f32
    } else {
      affine.yield %x : f32
    }
    %2 = affine.apply affine_map<(d0)[s0] -> (d0 ceildiv 3 - s0)>(%i)[%n]
    %3 = affine.min #bounds(%2)[%n]
    %most = affine.max #bounds(%3)[%n]
    affine.yield %1 : f32
  }
  %4:2 = affine.parallel (%i, %j) = (0, max(%n, 1)) to (min(symbol(%n), 4), %n + 1) step (1, 2) reduce ("addf", "maximumf") -> (f32, f32) {
    affine.yield %x, %x : f32, f32
  }
  affine.parallel (%i) = (0) to (8) {
  }
  %5 = affine.linearize_index disjoint [%n, %n] by (4, %n) : index
  %6:3 = affine.delinearize_index %5 into (%n, 4) : index, index, index
  return
}
