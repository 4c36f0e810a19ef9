import pytest

from spvbin.compiler import mlir, pipeline


@pytest.fixture(autouse=True)
def verify_after_every_pass(monkeypatch):
    def verifying(name, transform):
        def run(entry, options):
            result = transform(entry, options)
            if result.function is not entry.function or result.program:
                try:
                    mlir.verify(pipeline.as_module(result.dispatches))
                except Exception as error:
                    raise AssertionError(f"{name} leaves IR that does not verify") from error
            return result

        return run

    for passes in pipeline.TO_GPU, pipeline.TO_NATIVE:
        for name, transform in list(passes.items()):
            monkeypatch.setitem(passes, name, verifying(name, transform))
