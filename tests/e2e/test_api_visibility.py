"""Other users of a server get a job's cause, and none of its reason, paths or addresses."""

import json
import socket
from typing import Any

from harness import Covey
from rest import serve


def assert_nothing_private(seen: Any) -> None:
    text = json.dumps(seen)
    for private in ("/", "NotForBob", "raised", f'"{socket.gethostname()}"'):
        assert private not in text


def test_another_user_gets_the_cause_on_every_route_and_no_more(covey: Covey) -> None:
    covey.write("train.py", "class NotForBob(Exception): pass\nraise NotForBob('/private')")
    spec = "command: python train.py\nretries: 1"
    covey.run(spec, code=1)
    with serve(covey) as api:
        covey("wait", covey("submit", covey.job(spec)).out.strip(), code=1)
        bob = api.as_user("bob")
        ids = [job["id"] for job in api.jobs()]
        assert len(ids) == 2
        for query in ("", "metrics", "state=Failed", f"search={ids[0]}"):
            assert {job["cause"] for job in bob.jobs(query)} == {"exception"}
            assert_nothing_private(bob.jobs(query))
        assert bob.jobs("search=NotForBob") == []
        for path in (f"jobs/{job}{part}" for job in ids for part in ("", "?wait=1", "/why")):
            own, seen = api("GET", path), bob("GET", path)
            assert "NotForBob" in own["reason"]
            assert (seen["cause"], seen["reason"], list(seen)) == ("exception", "", list(own))
            assert_nothing_private(seen)
        status = bob("GET", f"jobs/{ids[0]}")
        assert [one["cause"] for one in status["attempts"] + status["failures"]] == [
            "exception"
        ] * 4
        assert_nothing_private(bob("GET", f"experiment/{ids[0]}"))

        api.server.use_remotely(bob.token)
        for words in (("ls",), ("status", ids[0]), ("why", ids[0]), ("status", ids[1], "--json")):
            shown = covey(*words).out
            assert "Failed" in shown and ("exception" in shown or words == ("ls",))
            assert_nothing_private(shown)
        assert "NotForBob" not in covey("wait", ids[0], code=1).err


def test_a_queue_shows_no_path_of_another_users_waiting_job(covey: Covey) -> None:
    with serve(covey) as api:
        api.fill_capacity()
        job = api.post("command: 'true'\nroles: {w: {resources: {cpu: 1}}}")
        bob = api.as_user("bob")
        assert api("GET", "queues/default/waiting")["jobs"][0]["output"]
        [seen] = bob("GET", "queues/default/waiting")["jobs"]
        assert (seen["id"], seen["waiting"]["obstacle"]) == (job["id"], "resources")
        assert_nothing_private([seen, bob("GET", f"jobs/{job['id']}/why")])
