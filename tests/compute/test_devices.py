import pytest

from oncokit.compute import devices


@pytest.mark.parametrize(
    ("membership", "file"),
    [
        ("0::/job/step", "job/memory.max"),
        ("4:memory:/job/step", "memory/job/memory.limit_in_bytes"),
    ],
)
def test_a_batch_jobs_limit_caps_free_memory(tmp_path, monkeypatch, membership, file):
    (tmp_path / "cgroup").write_text(f"3:cpu:/\n{membership}\n")
    limit = tmp_path / file
    (limit.parent / "step").mkdir(parents=True)
    (limit.parent / "step" / limit.name).write_text("max\n")
    limit.write_text(f"{1 << 27}\n")
    monkeypatch.setattr(devices, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(devices, "_CGROUPS", tmp_path)
    assert 0 < devices.free_memory("cpu") < 1 << 27


@pytest.mark.parametrize("size", ["1.5GB", "1536 MiB", "1.5g", 3 << 29])
def test_sizes_as_people_type_them(size):
    assert devices.parse_memory(size) == 3 << 29
