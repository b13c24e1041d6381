"""The floor in `benchmarks.trials`: the bare Docker calls of a trial. IMAGE TRIALS AT_ONCE"""

import sys
from concurrent.futures import ThreadPoolExecutor

import docker

LOCKED = {"cap_drop": ["ALL"], "security_opt": ["no-new-privileges"]}


def trial(api: docker.APIClient, image: str) -> None:
    config = api.create_host_config(network_mode="none", **LOCKED)
    container = api.create_container(image, ["sleep", "600"], host_config=config)["Id"]
    try:
        api.start(container)
        for script in ("echo 42 > /tmp/answer.txt", "grep -qx 42 /tmp/answer.txt"):
            command = api.exec_create(container, ["sh", "-c", script])["Id"]
            api.exec_start(command)
            assert api.exec_inspect(command)["ExitCode"] == 0
    finally:
        api.remove_container(container, force=True)


client, (name, trials, at_once) = docker.from_env().api, sys.argv[1:]
with ThreadPoolExecutor(int(at_once)) as pool:
    list(pool.map(lambda _: trial(client, name), range(int(trials))))
