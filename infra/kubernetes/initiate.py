"""`python initiate.py OWN MEMBER...` runs beside each MongoDB server until the replica set and its first user exist.

Until it has a user, MongoDB allows these two steps without a password, from loopback only. The first member initiates
the set, and whichever becomes primary creates the user. A set that has data refuses both, so restarts are harmless.
"""

import os
import sys
import time

from pymongo import MongoClient
from pymongo.errors import OperationFailure, PyMongoError

REPLICA_SET = "idlegrid"
USER = "idlegrid"

# Half of the default, so that a new primary is there before a request's sender gives up.
_ELECTION_MILLISECONDS = 5000


def local_client(own: str, **credentials: str) -> MongoClient:
    port = int(own.rpartition(":")[2])
    authority = os.environ["MONGODB_CA_FILE"]
    return MongoClient(
        "127.0.0.1", port, directConnection=True, timeoutMS=30_000, tls=True, tlsCAFile=authority, **credentials
    )


def has_user(own: str, password: str) -> bool:
    try:
        with local_client(own, username=USER, password=password) as client:
            client.admin.command("ping")
    except OperationFailure:
        return False
    return True


def take_a_step(own: str, members: list[str], password: str) -> None:
    with local_client(own) as client:
        hello = client.admin.command("hello")
        if hello["isWritablePrimary"]:
            client.admin.command("createUser", USER, pwd=password, roles=["root"], writeConcern={"w": "majority"})
        elif "setName" not in hello and own == members[0]:
            config = {
                "_id": REPLICA_SET,
                "members": [{"_id": number, "host": host} for number, host in enumerate(members)],
                "settings": {"electionTimeoutMillis": _ELECTION_MILLISECONDS},
            }
            client.admin.command("replSetInitiate", config)


def main(own: str, *members: str) -> None:
    password = os.environ["MONGODB_PASSWORD"]
    while True:
        try:
            if has_user(own, password):
                return
            take_a_step(own, list(members), password)
        except PyMongoError as error:
            print(f"not yet: {error}", file=sys.stderr, flush=True)
        time.sleep(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
