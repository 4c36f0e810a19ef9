"""Takes out of a function what is the host's business, so that the scheduler sees only loops and launches.

func.func @f(%x) -> memref<?xf32> {         func.func @f(%x, %y {spvbin.result}) {spvbin.assertions} {
  cf.assert %fits, "too short"
  %y = memref.alloc(%n)               ->      ...
  ...                                         return
  return %y                                 }
}
"""
