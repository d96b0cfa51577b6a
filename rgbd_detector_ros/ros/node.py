"""The `detector_node` process."""

from __future__ import annotations

import signal
import sys
from contextlib import ExitStack

from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.stream.dds import receiving_large_images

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
    # Imported here, so that Ctrl-C during these slow imports prints no traceback.
    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.impl.implementation_singleton import rclpy_implementation
    from rclpy.signals import SignalHandlerOptions

    from rgbd_detector_ros.ros.lifecycle import DetectorNode

    with ExitStack() as cleanup:
        with receiving_large_images():
            try:
                # rclpy's signal handlers would shut the context down while threads still publish.
                rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
            except (
                rclpy_implementation.RCLError,
                rclpy_implementation.UnknownROSArgsError,
            ) as error:
                raise InputError(f"{error}; check the ROS arguments and parameter files") from error
            cleanup.callback(rclpy.shutdown)
            node = DetectorNode()
        cleanup.callback(node.destroy_node)
        if node.settings.shared.autostart and not node.start():
            return 1

        # From here on a signal ends the loop, so that no callback is interrupted halfway.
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
