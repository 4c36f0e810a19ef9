// y = a * x + y, as the plain loop. spvbin spreads it over the grid and vectorizes it.
func.func @saxpy(%a: f32, %x: memref<?xf32>, %y: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : memref<?xf32>
  affine.for %i = 0 to %n {
    %xi = affine.load %x[%i] : memref<?xf32>
    %yi = affine.load %y[%i] : memref<?xf32>
    %scaled = arith.mulf %a, %xi : f32
    %sum = arith.addf %scaled, %yi : f32
    affine.store %sum, %y[%i] : memref<?xf32>
  }
  return
}
