// arith, math, index, ub, func and cf.
func.func private @declared(i32 {test.note = "x"}, f32) -> (i32 {test.flag})
func.func @constants() {
  %0 = arith.constant true
  %1 = arith.constant -128 : i8
  %2 = arith.constant 255 : i8
  %3 = arith.constant 0x7FFFFFFFFFFFFFFF : i64
  %4 = arith.constant -1 : index
  %5 = arith.constant -0.0 : f32
  %6 = arith.constant 0x7FC00001 : f32
  %7 = arith.constant 6.1e-5 : f16
  %8 = arith.constant 1.7976931348623157e308 : f64
  %9 = arith.constant 3.0e+20 : f32
  %10 = arith.constant dense<1.5> : vector<4xf32>
  %11 = arith.constant dense<[[1, 2, 3], [4, 5, -6]]> : vector<2x3xi16>
  %12 = arith.constant dense<[true, false, true]> : vector<3xi1>
  %13 = arith.constant dense<"0x0000803F00000040"> : vector<2xf32>
  %14 = arith.constant dense<7> : vector<index>
  %15 = index.constant -5
  %16 = index.bool.constant false
  %17 = index.sizeof
  %18 = ub.poison : vector<2xf32>
  %19 = func.constant @declared : (i32, f32) -> i32
  %one = arith.constant 1 : i32
  %20 = func.call_indirect %19(%one, %5) : (i32, f32) -> i32
  return
}
func.func @arithmetic(%n: i32, %x: f32, %v: vector<4xf32>, %i: index, %c: i1) -> (i32, f32) {
  %0 = arith.addi %n, %n overflow<nsw, nuw> : i32
  %1 = arith.divsi %n, %0 exact : i32
  %2 = arith.mulf %x, %x fastmath<fast> : f32
  %3 = arith.addf %v, %v fastmath<nnan,contract> {test.note = [1 : i8, "two", {three = 3.0}]} : vector<4xf32>
  %4:2 = arith.addui_extended %n, %n : i32, i1
  %low, %high = arith.mulsi_extended %4#0, %n : i32
  %5 = arith.cmpi ult, %n, %high : i32
  %6 = arith.cmpf une, %v, %3 : vector<4xf32>
  %7 = arith.select %4#1, %v, %3 : vector<4xf32>
  %8 = arith.select %6, %v, %3 : vector<4xi1>, vector<4xf32>
  %9 = arith.extsi %n : i32 to i64
  %10 = arith.trunci %n overflow<nuw> : i32 to i8
  %11 = arith.truncf %v toward_zero : vector<4xf32> to vector<4xf16>
  %12 = arith.extf %x : f32 to f64
  %13 = arith.bitcast %v : vector<4xf32> to vector<4xi32>
  %14 = arith.index_cast %i : index to i32
  %15 = arith.sitofp %13 : vector<4xi32> to vector<4xf32>
  %16 = math.fma %x, %x, %2 : f32
  %17 = math.fpowi %v, %13 : vector<4xf32>, vector<4xi32>
  %18 = math.isnan %v : vector<4xf32>
  %19:2 = math.sincos %x : f32
  %20 = math.clampf %x to [%2, %16] : f32
  %21 = index.cmp slt(%i, %i)
  %22 = index.casts %i : index to i16
  %23 = index.ceildivu %i, %i
  %24 = call @declared(%n, %x) : (i32, f32) -> i32
  %25 = builtin.unrealized_conversion_cast %n : i32 to ui32
  return %24, %20 : i32, f32
}
func.func @branches(%n: i32, %c: i1) -> i32 {
  cf.assert %c, "a \"quoted\"\n\E2\82\AC"
  cf.br ^second
^first(%a: i32):
  %sum = arith.addi %a, %later : i32
  cf.switch %a : i32, [default: ^last(%sum : i32), 1: ^second, -2: ^first(%n : i32)]
^second:
  %later = arith.muli %n, %n : i32
  cf.cond_br %c weights([1, 2]), ^first(%later : i32), ^last(%n : i32)
^last(%b: i32):
  return %b : i32
}
