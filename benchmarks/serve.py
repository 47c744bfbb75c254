#!/usr/bin/env python3
"""Compare the throughput of `weft serve` with the library's, which `weft bench` gives for one batch of all clients.

Each client keeps one connection on loopback, and sends its next request, of one input, when the last is answered.
The two are timed in turn, and the figures are the medians. Other arguments, such as --device, go to both commands.
"""

import argparse
import asyncio
import json
import random
import statistics
import subprocess
import time


def make_request(options: argparse.Namespace) -> bytes:
    ids = [random.randrange(1000, 20000) for _ in range(options.length)]
    body: dict[str, object]
    path, body = "/v1/embeddings", {"input": ids, "encoding_format": "base64"}
    if options.new_tokens:
        path, body = "/v1/completions", {"prompt": ids}
        body |= {"max_tokens": options.new_tokens, "temperature": 0, "ignore_eos": True}
        body |= {"stream": options.stream, "stream_options": {"include_usage": True}}
    text = json.dumps(body)
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode()


async def run_client(port: int, requests: list[bytes], options: argparse.Namespace) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=1 << 24)
    # The last field of every answer, which shows that all the work was done.
    usage = f'"total_tokens": {options.length + options.new_tokens}}}}}'.encode()
    for request in requests:
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200"), head + await reader.read(1000)
        assert usage in await reader.readuntil(b"\r\n0\r\n\r\n" if options.stream else b"}}")
    writer.close()


async def time_server(port: int, turns: int, options: argparse.Namespace) -> float:
    """Requests a second."""
    requests = [[make_request(options)] * turns for _ in range(options.clients)]
    start = time.perf_counter()
    await asyncio.gather(*(run_client(port, own, options) for own in requests))
    return options.clients * turns / (time.perf_counter() - start)


def time_library(options: argparse.Namespace, others: list[str]) -> float:
    """Inputs a second."""
    command = [options.weft, "bench", options.model, *others, "--json", f"--seconds={options.seconds}"]
    command += [f"--batch={options.clients}", f"--length={options.length}"]
    command += [f"--new-tokens={options.new_tokens}"] if options.new_tokens else []
    return options.clients * 1000 / json.loads(subprocess.check_output(command))["ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--weft", default="build/bin/weft")
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--length", type=int, default=32, help="tokens in each input")
    parser.add_argument("--new-tokens", type=int, default=0, help="time completions, in place of embeddings")
    parser.add_argument("--stream", action="store_true")
    parser.add_argument("--seconds", type=float, default=2, help="of each timing")
    parser.add_argument("--rounds", type=int, default=3)
    options, others = parser.parse_known_args()
    if options.stream and not options.new_tokens:
        parser.error("--stream needs --new-tokens")

    library, served = [], []
    command = [options.weft, "serve", options.model, *others, "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = ""
            for line in server.stderr or []:
                if "listening on" in line:
                    break
            else:
                raise SystemExit(line)
            port = int(line.rsplit(":", 1)[1])
            asyncio.run(time_server(port, 2, options))  # To warm up.
            for _ in range(options.rounds):
                library.append(time_library(options, others))
                turns = max(3, round(options.seconds * library[-1] / options.clients))
                served.append(asyncio.run(time_server(port, turns, options)))
                print(f"library {library[-1]:.1f}, server {served[-1]:.1f} a second", flush=True)
        finally:
            server.terminate()
    medians = statistics.median(library), statistics.median(served)
    print(f"medians: library {medians[0]:.1f}, server {medians[1]:.1f} a second, {medians[1] / medians[0]:.0%}")


if __name__ == "__main__":
    main()
