"""A program's header and Rust module: their steps against a plain interpreter, and their Vulkan calls on a device."""

import random
from itertools import product

import pytest

import spvbin
from spvbin.abi.integers import OPERATORS, Applied, apply, evaluate
from spvbin.abi.memref import MemRefType
from spvbin.abi.program import DispatchStep, KernelResult, LoopStep, WhileStep
from spvbin.abi.types import I32
from tests.host.application import run_application
from tests.host.programs import INNER, LENGTH, OUTER, SCALAR_RESULT, N, program, step
from tests.host.sample_program import MESSAGE, expected, sample_program
from tests.host.shaders import axpy, described
from tests.host.test_embedding import DIALECTS, STRICT, hostile, run_c, run_rust
from tests.support import ROOT, tool

VULKAN = ["-I", ROOT / ".tools/include", "-include", "vulkan/vulkan_core.h"]

NESTED = [
    step("a", N),
    LoopStep(N, (LoopStep(OUTER, (step("b", apply("sub", apply("mul", OUTER, 40_000), INNER), barrier=False),)),)),
    LoopStep(apply("sub", 1, N), (step("c"),)),
    LoopStep(2, (WhileStep(4, (step("d", OUTER), WhileStep(8, (LoopStep(2, (step("e", INNER),)),)))),)),
]


def interpret(steps, n, counters=()):
    """The dispatches, where each loop that ends on data is seen to have ended after its first round."""
    for one in steps:
        if isinstance(one, DispatchStep):
            yield f"{one.entry_point} {one.grid([n, 0], counters)[0]} {one.barrier:d}"
        elif isinstance(one, LoopStep):
            for round in range(evaluate(one.rounds, [n, 0], counters)):
                yield from interpret(one.steps, n, (*counters, round))
        else:
            yield from interpret(one.steps, n, counters)


def test_the_cursor_gives_each_dispatch_in_order(tmp_path):
    modules = {"k": program(NESTED, counters=2, **dict.fromkeys("abcde", ""))}
    # The flags are read after each dispatch. The inner loop ends after its second `e`, and the outer one with it.
    in_c = """for (int n = 0; n < 5; n += 4) {
        k_push push = {n, 0, {7, 7}};
        k_cursor cursor = k_start(&push);
        while (k_next(&cursor) == K_DISPATCH) {
            printf("%s %u %d,", k_entry_points[cursor.entry], cursor.groups[0], cursor.barrier);
            const int32_t flags[2] = {cursor.entry != 4 || !cursor.push.rounds[1], 1};
            k_resume(&cursor, flags);
        }}"""
    in_rust = """for n in [0, 4] {
        let mut cursor = k::start(&k::Push { n, ..Default::default() }).unwrap();
        while let Some(k::Action::Dispatch { entry, groups, barrier, push }) = cursor.next() {
            print!("{} {} {},", k::ENTRY_POINTS[entry][0] as char, groups[0], barrier as u8);
            cursor.resume(&[(entry != 4 || push.rounds[1] == 0) as i32, 1]);
        }}"""
    wanted = "".join(f"{line}," for n in (0, 4) for line in interpret(NESTED, n))
    assert run_c(tmp_path, modules, in_c).decode() == run_rust(tmp_path, modules, in_rust).decode() == wanted


def test_a_loop_that_ends_on_data_asks_for_its_flags_less_and_less_often(tmp_path):
    modules = {"k": program([WhileStep(12, (step("a"),)), step("b")], a="", b="")}
    in_c = """k_push push = {0, 0}; k_cursor cursor = k_start(&push); int action, rounds = 0;
    while ((action = k_next(&cursor)) != K_DONE) {
        const int32_t flag = rounds < 600;
        if (action == K_DISPATCH) rounds++; else { printf("%d ", rounds); k_resume(&cursor, &flag); }
    }
    printf("%d %u", rounds, k_flag_offsets[0]);"""
    in_rust = """let (mut cursor, mut rounds) = (k::start(&k::Push::default()).unwrap(), 0);
    while let Some(action) = cursor.next() {
        if let k::Action::ReadFlags = action { print!("{rounds} "); cursor.resume(&[(rounds < 600) as i32]); }
        else { rounds += 1; }
    }
    print!("{rounds} {}", k::FLAG_OFFSETS[0]);"""
    assert run_c(tmp_path, modules, in_c) == run_rust(tmp_path, modules, in_rust) == b"8 24 56 120 248 504 760 761 12"


def random_expression(generator, depth):
    if not depth or generator.random() < 0.15:
        return generator.choice([N, LENGTH, N, LENGTH, 0, 1, -1, 3, -7, 2**20, 2**31 - 1])
    name = generator.choice([*OPERATORS])
    if name == "wrap":
        return Applied(name, (random_expression(generator, depth - 1), generator.choice([8, 32, 64])))
    return Applied(name, tuple(random_expression(generator, depth - 1) for _ in range(2 + (name == "select"))))


def fits(expr, values):
    parts = expr.operands if isinstance(expr, Applied) else ()
    return abs(evaluate(expr, values)) < 2**63 and all(fits(part, values) for part in parts)


def test_sizes_are_exact_and_saturate_beyond_64_bits(tmp_path):
    generator = random.Random(0)
    cases = [(0, 0), (5, -3), (-5, 3), (-1, -(2**31)), (2**31 - 1, 2**31 - 1)]
    trees = (random_expression(generator, 3) for _ in range(150))
    exprs = [one for one in trees if all(fits(one, case) for case in cases)]
    cube = Applied("mul", (Applied("mul", (N, N)), LENGTH))
    exprs += [Applied("lt", (Applied("sub", (Applied("add", (cube, N)), LENGTH)), 2**40))]
    exprs += [Applied("wrap", (Applied("sub", (cube, N)), width)) for width in (32, 64)]
    sizes = [tuple(exprs[start : start + 32]) for start in range(0, len(exprs), 32)]
    results = [KernelResult(f"r{at}", MemRefType((None,) * len(r), I32), (1, at), r) for at, r in enumerate(sizes)]
    modules = {"k": program([step("a")], results=results, a="")}
    in_c, in_rust = "int64_t shape[32]; k_push push;", ""
    for (n, size), (at, one) in product(cases, enumerate(sizes)):
        in_c += f"""push.n = {n}; push.x_size0 = {size}; k_r{at}_shape(&push, shape);
        for (int i = 0; i < {len(one)}; i++) printf("%lld ", (long long)shape[i]);\n"""
        in_rust += f'for s in k::r{at}_shape(&k::Push {{ n: {n}, x_size0: {size} }}) {{ print!("{{s}} "); }}'
    wanted = [evaluate(expr, case) for case in cases for expr in exprs]
    checked = (*DIALECTS[0], "-fsanitize=undefined", "-fno-sanitize-recover")
    assert [*map(int, run_c(tmp_path, modules, in_c, checked).split())] == wanted
    assert [*map(int, run_rust(tmp_path, modules, in_rust).split())] == wanted


def test_sizes_constants_and_refusals_need_no_vulkan(tmp_path):
    in_c = """k_push push = {1, 5, {0}};
    printf("%d %d %d %u %u %d ", (int)k_result_size(&push), (int)k_total_size(&push), (int)k_scratch_size(&push),
        K_CONSTANTS_SIZE, k_constants[12098], !k_refusal(&push));
    push.x_size0 = -1; printf("%s|", k_refusal(&push));
    push.n = -1; k_cursor cursor = k_start(&push); printf("%s%d", cursor.refusal, k_next(&cursor));"""
    in_rust = """let mut push = k::Push { n: 1, x_size0: 5, rounds: [0] };
    print!("{} {} {} {} {} {} ", k::result_size(&push), k::total_size(&push), k::scratch_size(&push),
        k::CONSTANTS_SIZE, k::CONSTANTS[12098], k::refusal(&push).is_none() as u8);
    push.x_size0 = -1; print!("{}|", k::refusal(&push).unwrap());
    push.n = -1; print!("{}0", k::start(&push).unwrap_err());"""
    wanted = f"20 4 96 48400 3 1 result would have a negative size, or 2^31 elements or more|{MESSAGE}0".encode()
    modules = {"k": sample_program()}
    assert run_c(tmp_path, modules, in_c) == run_rust(tmp_path, modules, in_rust) == wanted


def test_a_failure_on_the_device_has_its_message(tmp_path):
    module = program([step("a")], results=[SCALAR_RESULT._replace(failures=("first", MESSAGE))], a="")
    in_c = 'printf("%d%s", !k_failures[0], k_failures[2]);'
    in_rust = 'print!("{}{}", k::FAILURES[0].is_none() as u8, k::FAILURES[2].unwrap());'
    assert run_c(tmp_path, {"k": module}, in_c) == run_rust(tmp_path, {"k": module}, in_rust) == f"1{MESSAGE}".encode()
    assert "value of total\n  1  first\n" in str(spvbin.reflect(module))


def test_the_words_keep_the_constants_unless_they_are_stripped():
    assert bytes(spvbin.load(spvbin.embed(sample_program()).encode())) == sample_program()
    assert len(spvbin.embed(sample_program(), strip=True)) < len(spvbin.embed(sample_program())) - 200_000


def every_kind():
    image = "picture: memref<?x?xf32, #spirv.storage_class<Image>>"
    subgroups = program([step("a", subgroup_size=8), step("b")], a="", b="")
    return hostile() | {
        "p": sample_program(),
        "both": spvbin.link([sample_program(), axpy()]),
        "bare": described("void main() {}"),
        "image": described("void main() {}", image, "flags: memref<f32>", grid="()[a, b] -> (a, b, 1)"),
        "sets": spvbin.edit(subgroups, rebind={(0, 4): (2, 0)}),
        "far": spvbin.edit(axpy(), rebind={0: 2**32 - 1}),
    }


@pytest.mark.parametrize("dialect", [DIALECTS[0], DIALECTS[3]], ids=" ".join)
def test_the_vulkan_functions_of_many_headers_compile_cleanly_and_need_no_library(tmp_path, dialect):
    body = 'p_program p; image_buffers b; printf("%d", sizeof p > sizeof b.picture.imageLayout + sizeof b.flags.range);'
    assert run_c(tmp_path, every_kind(), body, (*dialect, *VULKAN)) == b"1"


def test_without_prototypes_the_functions_wait_for_a_way_to_reach_vulkan():
    def compiles(before, after):
        text = before + spvbin.embed(axpy(), name="k") + after
        flags = ["-DVK_NO_PROTOTYPES", *VULKAN, *STRICT, "-fsyntax-only", "-xc", "-"]
        return not tool("gcc", *flags, stdin=text, check=False).returncode

    table = "void (*find(const char *))(void);\n#define SPVBIN_VK(function) ((PFN_##function)find(#function))\n"
    use = "void stop(k_program *program) { k_destroy(program); }"
    assert compiles("", "") and not compiles("", use) and compiles(table, use)


def test_barriers_stand_around_a_batch_and_wherever_a_step_asks(tmp_path):
    """The validation layer lets two dispatches write one buffer, so it would miss some of these."""
    steps = [step("a"), step("b", barrier=False), LoopStep(N, (step("c", apply("add", OUTER, 5)),))]
    calls = {"PipelineBarrier": 'printf("|")', "Dispatch": 'printf("%u", cursor->groups[0])'}
    calls |= dict.fromkeys(["BindPipeline", "BindDescriptorSets", "PushConstants"], "(void)0")
    (tmp_path / "mocks.h").write_text("".join(f"#define vkCmd{name}(...) {call}\n" for name, call in calls.items()))
    body = """k_program program = {.buffers.scratch.range = VK_WHOLE_SIZE};
    k_record(&program, NULL, &(k_push){.n = 2});
    k_cursor cursor = k_start(&(k_push){.n = 3});
    while (printf(" "), k_record_batch(&program, NULL, &cursor, 3) == VK_INCOMPLETE) {}"""
    compiler = ("gcc", "-w", *VULKAN, "-include", tmp_path / "mocks.h")
    assert (
        run_c(tmp_path, {"k": program(steps, counters=1, a="", b="", c="")}, body, compiler) == b"|11|5|6| |11|5| |6|7|"
    )


RUN = """
k_push push = {.n = 2, .x_size0 = 3};
Buffer all[] = {make_buffer(12), make_buffer(k_result_size(&push)), make_buffer(k_total_size(&push)),
    make_buffer(k_scratch_size(&push)), make_buffer(K_CONSTANTS_SIZE), make_buffer(K_FLAGS_SIZE)};
memcpy(all[0].data, (int[]){10, 20, 30}, 12);
memcpy(all[4].data, k_constants, K_CONSTANTS_SIZE);
k_program program;
CHECK(k_create(&program, device, VK_NULL_HANDLE, NULL));
k_bind(&program, &(k_buffers){all[0].info, all[1].info, all[2].info, all[3].info, all[4].info,
    all[5].info, all[5].data});

k_cursor cursor = k_start(&(k_push){.n = 2, .x_size0 = 4});
printf("%d ", k_record_batch(&program, VK_NULL_HANDLE, &cursor, 0) < 0);
cursor = k_start(&(k_push){.n = -2, .x_size0 = 3});
printf("%d ", k_record_batch(&program, VK_NULL_HANDLE, &cursor, 0) < 0);

cursor = k_start(&push);
for (VkResult status = VK_INCOMPLETE; status == VK_INCOMPLETE; submit_and_wait())
    status = CHECK(k_record_batch(&program, begin_commands(), &cursor, BATCH));
int *result = all[1].data;
printf("%d %d %d %d", result[0], result[1], result[2], *(int *)all[2].data);
k_destroy(&program);
k_destroy(&program);
for (int i = 0; i < 6; i++) free_buffer(all[i]);
"""


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize(("batch", "rebind"), [("0", {}), ("2", {(0, 4): (2, 7)})])
def test_a_program_runs_in_batches_under_synchronization_validation(tmp_path, batch, rebind):
    header = spvbin.embed(spvbin.edit(sample_program(), rebind=rebind), name="k", strip=True)
    result, rounds = expected(2, [10, 20, 30])
    assert run_application(tmp_path, header, RUN.replace("BATCH", batch)).split() == [
        *map(str, [1, 1, *result, rounds])
    ]


@pytest.mark.usefixtures("device")
def test_that_validation_does_see_a_missing_barrier(tmp_path):
    header = spvbin.embed(sample_program(), name="k").replace("all, VK_PIPELINE_STAGE_TRANSFER_BIT", "all, compute")
    assert "SYNC-HAZARD" in run_application(tmp_path, header, RUN.replace("BATCH", "0"))
