"""Which function of a file is built, and what a host function's gpu operations come to."""

import re

import numpy as np
import pytest

import spvbin
from tests.compiler.programs.harness import build, described, for_each, function, launch
from tests.support import spvbin_cli


def kernels(name, table):
    return f"""gpu.module @{name} {{
      memref.global "private" constant @table : memref<2xf32> = dense<{table}>
      func.func private @weight(%at: index) -> f32 {{
        %table = memref.get_global @table : memref<2xf32>  %v = memref.load %table[%at] : memref<2xf32>  return %v : f32
      }}
      gpu.func @add(%x: memref<?xf32>, %y: memref<?xf32>) workgroup(%pair: memref<2xf32>) kernel {{
        %i = gpu.global_id x  %t = gpu.thread_id x  %c1 = arith.constant 1 : index  %other = arith.subi %c1, %t : index
        %own = memref.load %x[%i] : memref<?xf32>  memref.store %own, %pair[%t] : memref<2xf32>
        gpu.barrier
        %u = memref.load %pair[%other] : memref<2xf32>  %old = memref.load %y[%i] : memref<?xf32>
        %w = func.call @weight(%t) : (index) -> f32  %p = arith.mulf %u, %w : f32  %v = arith.addf %old, %p : f32
        memref.store %v, %y[%i] : memref<?xf32>
        gpu.return
      }}
    }}"""


LAUNCH = "blocks in (%blocks, %c1, %c1) threads in (%c2, %c1, %c1) args(%x : ROW, %sum : ROW)"
HOST = function(
    "%x: ROW, %rounds: index",
    f"""%n = memref.dim %x, %c0 : ROW  %blocks = arith.divui %n, %c2 : index  %one = arith.constant 1.0 : f32
    %any = memref.cast %x : ROW to memref<*xf32>  gpu.host_register %any : memref<*xf32>
    %t0 = gpu.wait async
    %sum, %t1 = gpu.alloc async [%t0] (%n) : ROW
    %t2 = gpu.memset async [%t1] %sum, %one : ROW, f32
    %t3 = scf.for %k = %c0 to %rounds step %c2 iter_args(%t = %t2) -> !gpu.async.token {{
      %next = gpu.launch_func async [%t] @first::@add {LAUNCH}
      scf.yield %next : !gpu.async.token
    }}
    %t4 = gpu.launch_func async [%t3] @second::@add {LAUNCH}
    %t5 = gpu.memcpy async [%t4] %x, %sum : ROW, ROW
    %t6 = gpu.dealloc async [%t5] %sum : ROW
    gpu.wait [%t6]""",
)
KERNELS = kernels("first", [1.0, 2.0]) + kernels("second", [10.0, 20.0])
OUTLINED = f"module attributes {{gpu.container_module}} {{ {HOST} {KERNELS} }}"


def test_a_named_host_function_is_the_program(device):
    x = np.arange(8, dtype=np.float32)
    device.run(build(OUTLINED, entry="main"), got := x.copy(), 5)
    np.testing.assert_array_equal(got, 1 + (x.reshape(4, 2)[:, ::-1] * [13, 26]).ravel())


def test_without_a_name_only_the_kernels_are_built():
    assert [one["name"] for one in build(OUTLINED).find("OpEntryPoint")] == ["first", "second"]
    assert described(build(OUTLINED, entry="second")).name == "second"
    with pytest.raises(spvbin.SourceError, match="it has first, second, main"):
        build(OUTLINED, entry="mian")


@pytest.mark.parametrize(("blocks", "threads"), [("%n", "%c1"), ("%c1", "%n")])
def test_a_launch_whose_threads_do_not_cooperate_may_have_any_sizes(device, blocks, threads):
    body = launch(blocks, "memref.store %i, %x[%i] : memref<?xindex>", threads)
    device.run(build(function("%x: memref<?xindex>, %n: index", body)), x := np.zeros(70_001, np.int32), 70_000)
    np.testing.assert_array_equal(x, [*range(70_000), 0])


def test_such_a_launch_may_take_its_grid_from_data(device):
    body = "%n = memref.load %x[%c7] : memref<8xindex>" + launch("%n", "memref.store %i, %x[%i] : memref<8xindex>")
    device.run(build(function("%x: memref<8xindex>", body)), x := np.full(8, 2, np.int32))
    assert x.tolist() == [0, 1, 2, 3, 2, 2, 2, 2]


def test_launches_take_scalars_from_the_host_code_and_may_swap_buffers(device):
    move = "%j = arith.subi %c7, %i : index  %u = memref.load %a[%j] : ROW  %v = arith.addf %u, %first : f32"
    body = f"""%t = gpu.alloc(%c8) : ROW
    %r:2 = scf.for %k = %c0 to %rounds step %c1 iter_args(%a = %x, %b = %t) -> (ROW, ROW) {{
      %first = memref.load %a[%c0] : ROW  {launch("%c4", f"{move}  memref.store %v, %b[%i] : ROW")}
      scf.yield %b, %a : ROW, ROW }}
    %last = memref.load %r#0[%c7] : ROW"""
    expected = x = np.arange(1, 9, dtype=np.float32)
    for _ in range(3):
        expected = expected[::-1] + expected[0]
    assert device.run(build(function("%x: ROW, %rounds: index", body, "f32", "%last")), x, 3) == expected[7]


def test_launches_whose_threads_do_not_cooperate_fit_in_one_dispatch(device):
    body = for_each("%c4", "memref.store %i, %x[%i] : memref<8xindex>")
    body += for_each("%c4", "%at = arith.subi %c7, %i : index  memref.store %i, %x[%at] : memref<8xindex>")
    module = build(function("%x: memref<8xindex>", body), one_dispatch=True)
    device.run(module, x := np.zeros(8, np.int32), groups=1)
    assert x.tolist() == [0, 1, 2, 3, 3, 2, 1, 0] and not described(module).steps


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        (launch("%c1", "gpu.barrier", "%n"), {}, "needs constant block sizes"),
        (launch("%c1", "gpu.barrier") * 2, {"one_dispatch": True}, "must be all there is"),
    ],
)
def test_refuses(body, options, message):
    with pytest.raises(spvbin.SourceError, match=message):
        build(function("%n: index", body), **options)


def test_a_function_with_results_is_a_kernel_if_it_is_named_or_alone():
    helper = "func.func @twice(%a: i32) -> i32 { %b = arith.addi %a, %a : i32 return %b : i32 }"
    caller = "func.func @four(%a: i32) -> i32 { %b = call @twice(%a) : (i32) -> i32 return %b : i32 }"
    plain = "func.func @plain() { return }"
    assert described(build(helper + caller)).name == "four"
    assert described(build(helper + plain)).name == "plain"
    assert described(build(helper + plain, entry="twice")).name == "twice"


@pytest.mark.parametrize(
    "text",
    ["func.func private @f() { return }", "func.func @f() { return } gpu.module @m { gpu.func @g() { gpu.return } }"],
)
def test_the_hint_for_a_file_with_no_kernel_leads_to_one(text):
    with pytest.raises(spvbin.SourceError, match="no kernel") as caught:
        build(text)
    assert described(build(text, entry=re.search(r"--entry (\w+)", caught.value.problem)[1])).name == "f"


def test_explain_lists_the_steps_and_changes_no_output():
    move = "%v = memref.load {}[%i] : ROW\nmemref.store %v, {}[%i] : ROW".format
    body = f"""%n = memref.dim %x, %c0 : ROW  %old = memref.alloc(%n) : ROW
    scf.for %k = %c0 to %rounds step %c1 {{ {for_each("%n", move("%x", "%old"))}
{for_each("%n", move("%old", "%x"))} }}"""
    text = function("%x: ROW, %rounds: index", body).encode()
    done = spvbin_cli("build", "-", "-o", "-", "--explain", stdin=text)
    assert done.stdout == bytes(spvbin.compile(text.decode()))
    expected = r"2 dispatches.*old: f32.x_size0.*below rounds, line 3.*lines 7-8.*x_size0 workgroups of 2 .*writes old"
    assert re.search(expected, done.stderr.decode(), re.DOTALL)


def test_a_build_names_the_limits_that_it_exceeds():
    body = "%m = memref.alloc() : memref<5000xindex, 3>  memref.store %i, %m[%i] : memref<5000xindex, 3>"
    text = function(", ".join(f"%x{k}: ROW" for k in range(5)), launch("%c1", body, "%c256"))
    done = spvbin_cli("build", "-", "-o", "-", stdin=text.encode())
    assert done.returncode == 0
    assert re.findall(r"needs a (\w+) of (\d+)", done.stderr.decode()) == [
        ("maxComputeWorkGroupInvocations", "256"),
        ("maxComputeSharedMemorySize", "20000"),
        ("maxPerStageDescriptorStorageBuffers", "5"),
    ]


@pytest.mark.parametrize(("contents", "message"), [(None, b"No such file"), ("{}", b"not a device profile")])
def test_a_bad_device_profile_is_named(tmp_path, contents, message):
    if contents:
        (tmp_path / "gpu.json").write_text(contents)
    done = spvbin_cli("build", "-", "-o", "-", "--device-profile", tmp_path / "gpu.json", stdin=b"")
    assert done.returncode == 1 and message in done.stderr and b"gpu.json" in done.stderr
