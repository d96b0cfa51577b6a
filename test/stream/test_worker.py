import threading

from rgbd_detector_ros.stream.worker import NewestOnlyWorker


def test_the_worker_skips_to_the_newest_job_and_survives_a_failure():
    started, release, finished = threading.Event(), threading.Event(), threading.Event()
    skipped, errors = [], []

    def slow_then_failing():
        started.set()
        release.wait(10)
        raise RuntimeError("out of memory")

    worker = NewestOnlyWorker("test")
    worker.submit(slow_then_failing, errors.append)
    assert started.wait(10)
    worker.submit(lambda: skipped.append(True), errors.append)
    worker.submit(finished.set, errors.append)
    release.set()
    assert finished.wait(10)
    worker.stop()
    assert not skipped
    assert [str(error) for error in errors] == ["out of memory"]


def test_a_waiting_job_is_not_replaced_by_one_of_lower_priority():
    started, release, finished = threading.Event(), threading.Event(), threading.Event()
    worker, ran = NewestOnlyWorker("test"), []
    worker.submit(lambda: (started.set(), release.wait(10)), print)
    assert started.wait(10)
    worker.submit(lambda: (ran.append("pair"), finished.set()), print, priority=1)
    worker.submit(lambda: (ran.append("colour"), finished.set()), print)
    release.set()
    assert finished.wait(10)
    worker.stop()
    assert ran == ["pair"]


def test_a_stuck_job_is_reported_and_does_not_block_stop(monkeypatch):
    monkeypatch.setattr("rgbd_detector_ros.stream.worker.STUCK_S", 0)
    worker, started, release = NewestOnlyWorker("test"), threading.Event(), threading.Event()
    worker.submit(lambda: (started.set(), release.wait(60)), print)
    assert started.wait(10)
    worker.stop()
    assert worker.busy_for() > 0
    release.set()


def test_keys_take_turns_however_often_each_submits():
    worker, ran, finished = NewestOnlyWorker("test"), [], threading.Event()

    def job(key):
        ran.append(key)
        if len(ran) == 9:
            finished.set()
        elif len(ran) < 9:
            for waiting in ("front", "front", "side", "front", "rear"):
                worker.submit(lambda waiting=waiting: job(waiting), print, key=waiting)

    worker.submit(lambda: job("rear"), print, key="rear")
    assert finished.wait(10)
    worker.stop()
    assert ran[:9] == ["rear", "front", "side"] * 3
