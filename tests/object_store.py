"""An S3 server on loopback, with dummy keys."""

import io
import logging
import math
import threading
import uuid
from collections import Counter
from contextlib import contextmanager

import boto3
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from streamreg.data import filesystem

SECRET = "dummy-secret-value"
KEYS_PER_PAGE = 5


class Server:
    """An S3 server on loopback that counts what it sends, and fails when told to."""

    def __init__(self):
        self.application = DomainDispatcherApplication(create_backend_app)
        self.http = make_server("127.0.0.1", 0, self, threaded=True)
        self.url = f"http://127.0.0.1:{self.http.server_port}"
        self.ranges, self.pages, self.fails = [], 0, lambda: False
        self.refused, self.most_refusals = Counter(), math.inf  # Of one request, in a row.
        self.options = {
            "key": "dummy-key",
            "secret": SECRET,
            "client_kwargs": {"endpoint_url": self.url, "region_name": "us-east-1"},
            "config_kwargs": {"retries": {"total_max_attempts": 1}},
        }

    def __call__(self, environ, respond):
        if "HTTP_RANGE" in environ:
            request = environ["PATH_INFO"], environ["HTTP_RANGE"]
            if self.fails() and self.refused[request] < self.most_refusals:
                self.refused[request] += 1
                respond("400 Bad Request", [("Content-Type", "text/xml")])
                return [f"<Error><Code>Hiccup</Code><Message>{SECRET}</Message></Error>".encode()]
            del self.refused[request]
            start, end = environ["HTTP_RANGE"].removeprefix("bytes=").split("-")
            self.ranges.append(int(end) - int(start) + 1)
        if "list-type=2" in environ["QUERY_STRING"]:
            environ["QUERY_STRING"] += f"&max-keys={KEYS_PER_PAGE}"
            self.pages += 1
        return self.application(environ, respond)

    def reset(self):
        """A new bucket, and no more failures."""
        self.bucket, self.ranges, self.pages, self.fails = uuid.uuid4().hex, [], 0, lambda: False
        self.refused, self.most_refusals = Counter(), math.inf
        self.client.create_bucket(Bucket=self.bucket)

    def contents(self, prefix=""):
        pages = self.client.get_paginator("list_objects").paginate(Bucket=self.bucket, Prefix=prefix)
        names = [entry["Key"] for page in pages for entry in page.get("Contents", ())]
        return {name: self.client.get_object(Bucket=self.bucket, Key=name)["Body"].read() for name in names}

    def put(self, name, columns, **options):
        content = io.BytesIO()
        pq.write_table(pa.table(columns), content, **options)
        self.client.put_object(Bucket=self.bucket, Key=name, Body=content.getvalue())
        return f"s3://{self.bucket}/{name}"


@contextmanager
def serving():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setattr(filesystem, "FIRST_WAIT", 0.001)
        server = Server()
        keys = {"aws_access_key_id": "dummy-key", "aws_secret_access_key": SECRET}
        server.client = boto3.client("s3", **keys, **server.options["client_kwargs"])
        threading.Thread(target=server.http.serve_forever, daemon=True).start()
        yield server
        server.http.shutdown()
