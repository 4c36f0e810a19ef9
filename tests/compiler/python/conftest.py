import warnings

import pytest

import spvbin
from spvbin.compiler import driver


@pytest.fixture
def plain_schedule(monkeypatch):
    """No tiles, and one dispatch if that will do. It compiles five times as fast, for tests of what source means."""
    compile_ir = driver.compile_ir

    def plainly(root, options):
        with warnings.catch_warnings(action="ignore", category=spvbin.SpvbinWarning):
            try:
                return compile_ir(root, options._replace(vectorize=False, one_dispatch=True))
            except spvbin.SourceError:
                return compile_ir(root, options._replace(vectorize=False))

    monkeypatch.setattr(driver, "compile_ir", plainly)
