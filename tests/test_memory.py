import pytest

from ensemblemcmc.memory import usable_memory

JOB = "sys/fs/cgroup/slurm/job"
LAYOUTS = {
    "version 2": (
        "0::/slurm/job/step",
        {f"{JOB}/memory.max": 4096, f"{JOB}/step/memory.max": "max"},
    ),
    "container": ("0::/", {"sys/fs/cgroup/memory.max": 4096}),
    "version 1": ("5:cpu:/\n4:memory:/a", {"sys/fs/cgroup/memory/a/memory.limit_in_bytes": 4096}),
}


@pytest.mark.parametrize(("groups", "limits"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_jobs_limit_counts(tmp_path, groups, limits):
    for name, content in (limits | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert usable_memory(tmp_path) == 4096


def test_without_control_groups_the_machine_is_the_limit(tmp_path):
    assert usable_memory(tmp_path) >= usable_memory() > 2**28
