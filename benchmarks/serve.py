#!/usr/bin/env python3
"""Compare the throughput of `weft serve` with the library's, which `weft bench` gives for one batch of all clients.

Each client keeps one connection on loopback, and sends its next request, of one input, when the last is answered.
The two are timed in turn, and the figures are the medians. Other arguments, such as --device, go to both commands.
"""

import argparse
import asyncio
import json
import math
import random
import statistics
import subprocess
import time


class Client:
    def __init__(self, streams: tuple[asyncio.StreamReader, asyncio.StreamWriter], options: argparse.Namespace):
        self.reader, self.writer = streams
        self.options = options
        self.ids = json.dumps([random.randrange(1000, 20000) for _ in range(options.length)])

    @classmethod
    async def connect(cls, port: int, options: argparse.Namespace) -> "Client":
        return cls(await asyncio.open_connection("127.0.0.1", port, limit=1 << 24), options)

    async def ask(self, new_tokens: int, inputs: int = 1) -> None:
        """Sends a request, and checks by the count of tokens in the answer that all the work was done."""
        path, key = ("/v1/completions", "prompt") if new_tokens else ("/v1/embeddings", "input")
        fields = {"max_tokens": new_tokens, "temperature": 0, "ignore_eos": True, "encoding_format": "base64"}
        fields |= {"stream": self.options.stream, "stream_options": {"include_usage": True}}
        body = f'{{"{key}": [{",".join([self.ids] * inputs)}], {json.dumps(fields)[1:]}'
        self.writer.write(
            f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        head = await self.reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200"), head + await self.reader.read(1000)
        answer = await self.reader.readuntil(b"\r\n0\r\n\r\n" if self.options.stream else b"}}")
        assert f'"total_tokens": {inputs * (self.options.length + new_tokens)}}}'.encode() in answer


async def prime(port: int, options: argparse.Namespace) -> None:
    """Has the server meet each size of batch twice, as one that has long been running has."""
    client = await Client.connect(port, options)
    await client.ask(options.new_tokens, options.clients)
    for inputs in range(options.clients, 0, -1):
        for _ in range(2):
            await client.ask(min(1, options.new_tokens), inputs)
    client.writer.close()


async def time_server(port: int, turns: int, options: argparse.Namespace) -> float:
    """Requests a second. Each client times `turns` of them after its first, and goes on until all have."""
    rates: list[float] = []

    async def run(number: int) -> None:
        client = await Client.connect(port, options)
        share = (number + 1) / options.clients if options.staggered else 1
        await client.ask(math.ceil(share * options.new_tokens))
        start = time.perf_counter()
        for _ in range(turns):
            await client.ask(options.new_tokens)
        rates.append(turns / (time.perf_counter() - start))
        while len(rates) < options.clients:
            await client.ask(options.new_tokens)
        client.writer.close()

    await asyncio.gather(*map(run, range(options.clients)))
    return sum(rates)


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
    parser.add_argument("--staggered", action="store_true", help="completions begin and end at different steps")
    parser.add_argument("--prime", action="store_true", help="first have the server plan every size of batch")
    parser.add_argument("--seconds", type=float, default=2, help="of each timing")
    parser.add_argument("--rounds", type=int, default=3)
    options, others = parser.parse_known_args()
    if (options.stream or options.staggered) and not options.new_tokens:
        parser.error("--stream and --staggered need --new-tokens")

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
            if options.prime:
                asyncio.run(prime(port, options))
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
