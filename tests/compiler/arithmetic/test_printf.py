import os
import subprocess
import sys

import pytest

import spvbin
from tests.compiler.kernels import assert_refused, build, kernel
from tests.support import missing

ARGUMENTS = "%p: i1, %b: i8, %n: i32, %l: i64, %h: f16, %x: f32, %d: f64"
EVERY_TYPE = r"""gpu.printf "<%lld %% %d %hhd %u %04x %d %lx %.1f %.2e %.10f>\n", %i, %p, %b, %b, %n, %l, %l, %h, %x, %d
    : index, i1, i8, i8, i32, i64, i64, f16, f32, f64"""
VALUES = "True, -2, 255, -(2**40), 1.5, 1234.5, 1 + 2**-30"


@pytest.mark.parametrize("target_env", ["vulkan1.0", "vulkan1.1", "vulkan1.3"])
def test_length_modifiers_follow_the_types(target_env):
    module = build(kernel(ARGUMENTS, EVERY_TYPE), target_env=target_env)
    assert "<%d %% %d %d %u %04x %ld %lx %.1f %.2e %.10f>\n" in [each.string for each in module.find("OpString")]


@pytest.mark.usefixtures("current_driver")
def test_the_validation_layer_prints_what_c_would(device, tmp_path):
    build(kernel(ARGUMENTS, EVERY_TYPE)).save(tmp_path / "k.spv")
    script = f"import spvbin; spvbin.Device().run(spvbin.load('k.spv'), {VALUES}, groups=1)"
    layer = {
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_PRINTF_ENABLE": "1",
        "VK_LAYER_PRINTF_TO_STDOUT": "1",
        "VK_LOADER_DEBUG": "layer",
    }
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | layer,
        capture_output=True,
        text=True,
        timeout=120,
    )
    if 'Insert instance layer "VK_LAYER_KHRONOS_validation"' not in done.stderr:
        missing("the Vulkan validation layer is not installed")
    assert "<0 % 1 -2 254 00ff -1099511627776 ffffff0000000000 1.5 1.23e+03 1.0000000009>" in done.stdout, done.stdout


def test_flags_that_the_layer_refuses_are_dropped_with_a_warning():
    with pytest.warns(spvbin.SpvbinWarning, match="'%-5d' loses its flags"):
        module = build(kernel("", 'gpu.printf "%-5d", %i : index'))
    assert "%5d" in [each.string for each in module.find("OpString")]


def test_text_alone_is_printed():
    assert [each.string for each in build(kernel("", 'gpu.printf "hi"')).find("OpString")].count("hi") == 1


@pytest.mark.parametrize(
    ("operands", "message"),
    [
        ('"%s", %n : i32', "cannot print '%s'"),
        ('"%*d", %n, %n : i32, i32', r"cannot print '%\*'"),
        ('"100%"', "cannot print '%'"),
        ('"%d %d", %n : i32', "2 conversions, but there are 1 arguments"),
        ('"%%", %n : i32', "0 conversions, but there are 1 arguments"),
        ('"%d", %x : f32', "'%d' cannot print a value of type f32"),
        ('"%g", %i : index', "'%g' cannot print a value of type index"),
        (r'"a\00b"', "NUL"),
    ],
)
def test_a_format_that_does_not_fit_is_an_error_at_its_line(operands, message):
    assert_refused(kernel(ARGUMENTS, f"gpu.printf {operands}"), message, at="gpu.printf")
