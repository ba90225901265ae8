import pytest


@pytest.fixture(scope="package", autouse=True)
def private_kernel_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SYMDERIV_CACHE", str(tmp_path_factory.mktemp("kernels")))
        yield
