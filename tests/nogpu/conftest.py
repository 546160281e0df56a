import pytest
from nogpu import cudf_standin


@pytest.fixture(params=["alone", pytest.param("bound", marks=pytest.mark.rapids)])
def cudf(request, device, gpu):
    """cuDF on a real GPU, else a stand-in. Under `rapids`, its calls bind to the real one."""
    if (request.param == "bound" or device == "gpu") and not cudf_standin.REAL:
        pytest.skip("needs the cuda12 or cuda13 extra")
    if device == "gpu":
        yield cudf_standin.REAL
        return
    with cudf_standin.stand_in_cudf() as fake:
        yield fake
