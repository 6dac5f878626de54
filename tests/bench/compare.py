"""compare.py PROGRAM fusion|queue [DEVICE] runs runtime.c's workload, then PyTorch's, and prints the ratios."""

import json
import statistics
import subprocess
import sys
import time


def median_us(work, wait, warm_ups, samples):
    times = []
    for _ in range(warm_ups + samples):
        start = time.perf_counter()
        work()
        wait()
        times.append(1e6 * (time.perf_counter() - start))
    return statistics.median(times[warm_ups:])


def fusion_peer(torch, device, wait, ours):
    """Twenty in a row, so that the launches and the wait count for little."""
    a, b, c = (torch.rand(ours["elements"], device=device) * 2 - 1 for _ in range(3))

    def work():
        for _ in range(20):
            torch.relu((a + b) * c)

    return median_us(work, wait, 1, 3) / 20


def queue_peer(torch, device, wait, ours):
    sums, terms = ([torch.ones(ours["elements"], device=device) for _ in range(ours["adds"])] for _ in range(2))
    return median_us(lambda: torch._foreach_add_(sums, terms), wait, 200, 1001)


def time_peer(workload, ours):
    """None where PyTorch is absent, or lacks the device."""
    try:
        import torch
    except ImportError:
        return None
    device = ours["device"].replace("hip", "cuda")
    if device == "cpu":
        return workload(torch, device, lambda: None, ours)
    if not device.startswith("cuda") or not torch.cuda.is_available():
        return None
    device = device if ":" in device else "cuda:0"
    torch.cuda.set_device(device)
    return workload(torch, device, torch.cuda.current_stream().synchronize, ours)


def show(label, time_us, ours):
    ratios = "".join(f"   {time_us / own:5.2f} x {name}" for name, own in ours.items()) if time_us else ""
    print(f"{label:26}", f"{time_us:9.1f} us{ratios}" if time_us else "not measured: python3 has no PyTorch for it")


def main():
    done = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        print(done.stdout, end="")
        sys.exit(done.returncode)
    *lines, figures = done.stdout.splitlines()
    print(*lines, sep="\n")
    ours = json.loads(figures)
    if sys.argv[2] == "fusion":
        own = {"fused": ours["fused_us"]}
        share = ours["fused_gbps"] / ours["copy_gbps"]
        show("fused", ours["fused_us"], {})
        print(f"{'':26} {ours['fused_gbps']:9.1f} GB/s  {share:4.2f} of a copy's {ours['copy_gbps']:.1f} GB/s")
        show("add, mul and relu", ours["unfused_us"], own)
        show("PyTorch, eager", time_peer(fusion_peer, ours), own)
    else:
        own = {f"max_batch {size}": ours[f"queued_{size}_us"] for size in (64, 32)}
        for name, time_us in own.items():
            show(f"queued, {name}", time_us, {})
        show("a launch each", ours["direct_us"], own)
        show("PyTorch's _foreach_add_", time_peer(queue_peer, ours), own)


if __name__ == "__main__":
    main()
