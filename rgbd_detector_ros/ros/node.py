"""The `detector_node` process."""

from __future__ import annotations

import logging
import signal
import sys
from contextlib import ExitStack

from rgbd_detector_ros.errors import InputError

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def main() -> int:
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    try:
        return _run()
    except KeyboardInterrupt:
        return 0
    except InputError as error:
        print(f"cannot start: {error}", file=sys.stderr)
        return 1


def _run() -> int:
    # Imported here, so that Ctrl-C is quiet during the seconds that this takes.
    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.signals import SignalHandlerOptions

    from rgbd_detector_ros.ros.lifecycle import DetectorNode
    from rgbd_detector_ros.ros.reporting import RosLogHandler

    with ExitStack() as cleanup:
        # rclpy's own handlers would close the context under threads that still publish.
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        cleanup.callback(rclpy.shutdown)
        node = DetectorNode()
        cleanup.callback(node.destroy_node)
        log = logging.getLogger("rgbd_detector_ros")
        log.addHandler(RosLogHandler(node))
        log.setLevel(logging.INFO)
        log.propagate = False
        if node.settings.autostart and not node.start():
            return 1

        # From here a signal ends the loop, and does not interrupt a callback halfway.
        received: list[int] = []
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda number, _: received.append(number))
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        while not received:
            executor.spin_once(timeout_sec=0.2)
    return 0


if __name__ == "__main__":
    sys.exit(main())
