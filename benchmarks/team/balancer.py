"""One address in front of two replicas that take turns, for tools that score a proxy.

Further flags go to `fanfold serve`.
"""

import argparse
import itertools

import aiohttp
from aiohttp import web
from cluster import cluster

_OWN = ("host", "content-length", "authorization", "x-api-key")


def balancer(processes, key, kill_after):
    urls, numbers = [process.url for process in processes], itertools.count(1)

    async def relay(request):
        number, body = next(numbers), await request.read()
        if number == kill_after:
            processes[0].kill()
        headers = {k: v for k, v in request.headers.items() if k.lower() not in _OWN}
        headers["x-api-key"] = key
        async with aiohttp.ClientSession() as http:
            for url in urls[:: 1 if number % 2 else -1]:
                try:
                    sent = http.request(
                        request.method, url + request.path_qs, data=body, headers=headers
                    )
                    async with sent as answer:
                        kind, body = answer.content_type, await answer.read()
                    return web.Response(status=answer.status, body=body, content_type=kind)
                except aiohttp.ClientError:
                    continue
        raise web.HTTPBadGateway

    app = web.Application(client_max_size=1 << 28)
    app.router.add_route("*", "/{path:.*}", relay)
    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--upstream", required=True)
    parser.add_argument("--database", required=True, help="an empty one")
    parser.add_argument("--kill-after", type=int, help="kill a replica at this request")
    given, flags = parser.parse_known_args()
    with cluster(2, given.upstream, given.database, *flags) as (processes, people):
        app = balancer(processes, people["member"].key, given.kill_after)
        web.run_app(app, host="127.0.0.1", port=given.port, print=None)
