"""Sends server.py its requests, from outside the job. FAULT: idle (it sends none for a while)."""
import http.client
import os
import time

import fault

IDLE_SECONDS = 12


def get(path):
    connection = http.client.HTTPConnection("127.0.0.1", int(os.environ["SPARE_PORT"]))
    try:
        connection.request("GET", path)
        return connection.getresponse().status
    except ConnectionRefusedError:
        return None
    finally:
        connection.close()


while get("/") is None:
    time.sleep(0.2)
for number in range(fault.STEPS):
    time.sleep(IDLE_SECONDS if fault.FAULT == "idle" and number == fault.AT else fault.STEP_SECONDS)
    assert get(f"/complete?number={number}") == 200
get("/stop")
