import time
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from harness.sweep.dispatch import Dispatcher, Request
from harness.sweep.jobs import Job
from harness.sweep.machine import Machine
from harness.sweep.pool import Outcome
from harness.sweep.records import JobResult


class OneAtAPoll:
    """A pool that ends its oldest job at each poll, and notes what ran together."""

    is_local = True

    def __init__(self, *machines, loses=0):
        self.all, self.loses, self.running, self.moments = machines, loses, [], []

    def machines(self):
        return list(self.all)

    def submit(self, job, limits, machine):
        self.running.append((job, machine, limits.gpu))
        self.moments.append(list(self.running))

    def poll(self, timeout):
        self.loses -= 1
        lost = self.loses >= 0
        return [Outcome(self.running.pop(0)[0], JobResult("failed" if lost else "finished"), Path(), lost)]


def dispatch(pool, requests):
    dispatcher = Dispatcher(pool, None, lambda _: None)
    return list(dispatcher.run(requests, time.monotonic() + 1000, share_time=True))


def request(number, threads=1, **keys):
    return Request(Job(str(number), "fit", (), threads=threads), 1, **keys)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(st.tuples(st.integers(1, 4), st.integers(4, 12), st.integers(0, 2)), min_size=1, max_size=3),
    st.lists(st.tuples(st.integers(1, 5), st.integers(0, 14), st.booleans()), max_size=12),
)
def test_every_job_runs_once_and_no_machine_is_overfilled(sizes, needs):
    machines = [Machine(str(n), cores, memory, tuple("xy"[:gpus])) for n, (cores, memory, gpus) in enumerate(sizes)]
    requests = [request(n, threads, memory=memory, gpu=gpu) for n, (threads, memory, gpu) in enumerate(needs)]
    outcomes = dispatch(pool := OneAtAPoll(*machines), requests)
    assert sorted(int(each.job.name) for each in outcomes) == list(range(len(needs)))
    for moment in pool.moments:
        for machine in machines:
            own = [(job.threads, requests[int(job.name)], gpu) for job, name, gpu in moment if name == machine.name]
            assert sum(threads for threads, _, _ in own) <= machine.cores
            assert len(own) <= 1 or sum(each.memory for _, each, _ in own) <= machine.memory
            assert all(bool(gpu) == (each.gpu and any(one.gpus for one in machines)) for _, each, gpu in own)


def test_each_gpu_takes_a_job_before_any_takes_two():
    dispatch(pool := OneAtAPoll(Machine("a", 4, 1, ("x", "y", "z"))), [request(n, gpu=True) for n in range(4)])
    assert [gpu for _, _, gpu in pool.moments[-1]] == ["x", "y", "z", "x"]


def test_trees_pass_nets_that_wait_for_a_gpu():
    pool = OneAtAPoll(Machine("cpu", 1, 1), Machine("gpu", 1, 1, ("x",)))
    dispatch(pool, [request(0, gpu=True), request(1, gpu=True), request(2)])
    assert [(job.name, machine) for job, machine, _ in pool.moments[1]] == [("0", "gpu"), ("2", "cpu")]


def test_the_last_jobs_of_a_queue_take_the_idle_cores_only_if_they_may():
    for elastic, threads in ((True, [2, 2]), (False, [1, 1])):
        dispatch(pool := OneAtAPoll(Machine("a", 4, 1)), [request(n, elastic=elastic) for n in range(2)])
        assert [job.threads for job, _, _ in pool.moments[-1]] == threads


def test_libraries_are_imported_ahead_only_while_a_core_is_idle():
    for cores, expected in ((1, []), (2, [("torch",)])):
        pool, warmed = OneAtAPoll(Machine("a", cores, 1)), []
        pool.warm, dispatcher = warmed.append, Dispatcher(pool, None, lambda _: None)
        dispatcher.to_warm = [("torch",)]
        list(dispatcher.run([request(0)], time.monotonic() + 1000, share_time=True))
        assert warmed == expected


def test_a_job_that_is_lost_with_its_machine_runs_again_but_not_for_ever():
    statuses = [dispatch(OneAtAPoll(Machine("a", 1, 1), loses=n), [request(0)])[0].result.status for n in (3, 4)]
    assert statuses == ["finished", "failed"]
