"""The REST API as someone with only curl would use it."""

import hashlib
import ssl

import urllib3


class Rest:
    def __init__(self, url, token, authority=None):
        self._authority = authority
        self._http = (
            urllib3.PoolManager(ssl_context=ssl.create_default_context(cadata=authority)) if authority else urllib3
        )
        self.url = f"{url}/api/v1"
        self.headers = {} if token is None else {"Authorization": f"Bearer {token}"}

    def request(self, method, path, headers=None, **options):
        return self._http.request(
            method, self.url + path, headers=self.headers | (headers or {}), timeout=90, **options
        )

    def json(self, method, path, body=None, **options):
        __tracebackhide__ = True
        response = self.request(method, path, json=body, **options)
        assert response.status < 300, response.data
        return response.json()

    def upload_url(self, data):
        sha256 = hashlib.sha256(data).hexdigest()
        return self.json("POST", "/files/uploads", {"hashes": [sha256]})["urls"].get(sha256)

    def upload(self, path, data):
        if url := self.upload_url(data):
            assert self._http.request("PUT", url, body=data).status == 201
        return {"path": path, "sha256": hashlib.sha256(data).hexdigest(), "size": len(data)}

    def submit(self, **step):
        return self.json("POST", "/applications", {"steps": {"main": step}})["id"]

    def wait(self, application):
        return self.json("GET", f"/applications/{application}?wait=60")

    def jobs(self, application):
        return self.json("GET", f"/applications/{application}/jobs")["jobs"]

    def as_new(self, role, user=None):
        token = self.json("POST", "/tokens", {"role": role, "user": user})["token"]
        return Rest(self.url.removesuffix("/api/v1"), token, self._authority)
