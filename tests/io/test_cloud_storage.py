"""gs:// paths, against the emulator and through a gateway that misbehaves."""

import base64
import gzip
import json
import os
import subprocess
import time
from urllib.parse import parse_qs

import keras
import numpy as np
import pytest
from cloud import Answer, as_json
from harness import BIN, lockstep, normal, run, save_data, without_libraries

MIB = 1 << 20


def files(*actions, status=0):
    """What the tool printed, or its error."""
    done = subprocess.run([BIN / "file_tool", *map(str, actions)], capture_output=True, timeout=60)
    assert done.returncode == status, done.stderr
    return done.stdout if status == 0 else done.stderr.decode()


def noise(size):
    return np.random.default_rng(size).bytes(size)


def local(folder, contents):
    (folder / "local").write_bytes(contents)
    return folder / "local"


def flipped(data):
    return bytes([data[0] ^ 1]) + data[1:]


def test_a_run_in_a_bucket_equals_a_local_one(tmp_path, bucket):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
    model.compile("adam", "mse")
    model.save(tmp_path / "m.keras")
    save_data(tmp_path / "data.npz", x=normal(200_000, 3), y=normal(200_000, 2))
    for name in ("m.keras", "data.npz"):
        bucket.write(name, (tmp_path / name).read_bytes())
    for place in (tmp_path, bucket):
        data = ["--data", place / "data.npz", "--batch-size", 50_000]
        outputs = ["--model-dir", f"{place / 'run'}/", "--history", place / "history.json"]
        lockstep("train", place / "m.keras", *data, *outputs, "--output", place / "end.h5")
        lockstep("predict", place / "end.h5", *data, "--output", place / "y.npy")
    for name in ("end.h5", "y.npy"):
        assert bucket.read(name) == (tmp_path / name).read_bytes()
    history = json.loads((tmp_path / "history.json").read_text())["history"]
    assert json.loads(bucket.read("history.json"))["history"] == history
    assert any(name.startswith("run/") and "tfevents" in name for name in bucket.names())


def test_the_template_runs_in_a_bucket(tmp_path, bucket):
    run(BIN / "lstm_template", "--model-dir", bucket / "run", cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "m.keras").write_bytes(bucket.read("run/model.keras"))
    assert keras.saving.load_model(tmp_path / "m.keras").optimizer.iterations.numpy() == 30


def test_any_name_and_an_empty_object(tmp_path, gateway, bucket):
    names = ["a b/c+d&name=e", "50%2F#1?alt=x", "ü/日本", "empty"]
    for name in names:
        contents = b"" if name == "empty" else name.encode()
        path = bucket / name
        assert files("take", local(tmp_path, contents), "put", path, "cat", path) == contents
    assert sorted(bucket.names()) == sorted(names)
    gateway.calls.clear()
    for path, cause in {
        bucket / "a\r\nX-Added: 1": "line break",
        "gs://bucket?x=/a": "not the name of a bucket",
        "gs://": "not the name of a bucket",
        bucket / "folder/": "it is a folder",
        "s3://bucket/a": "local or start with gs://",
    }.items():
        assert cause in files("put", path, status=1)
    assert gateway.calls == []


def test_folders_look_the_same_as_local_ones(tmp_path, gateway, bucket):
    names = ["d/a1.x", "d/a2.x", "d/a3.y", "d/b1.x", "d/.a4.x", "d/s/a5.x", "d/t/a6.x", "d2/a7.x"]
    printed = []
    for place in (tmp_path, bucket):
        actions = ["take", local(tmp_path, b"abc")]
        actions += [word for name in names for word in ("put", place / name)]
        actions += ["probe", place / "d/new", "remove", place / "d/a2.x", "remove", place / "none"]
        actions += ["list", place / "d", "list", place / "none"]
        actions += [word for name in ("d/a1.x", "d/a2.x", "d") for word in ("exists", place / name)]
        for glob in ("d/*.x", "d/a[2-9].?", "d*/*/a*", "d/b1.x", "d/none", "none/*"):
            actions += ["match", place / glob]
        printed.append(files(*actions).decode().replace(str(place / "d"), "d").splitlines())
    listed = [".a4.x 3", "a1.x 3", "a3.y 3", "b1.x 3", "s/", "t/"]
    matched = ["d/a1.x", "d/b1.x", "d/a3.y", "d/s/a5.x", "d/t/a6.x", "d/b1.x"]
    assert printed == [[*listed, "yes", "no", "no", *matched]] * 2
    assert gateway.seen("pageToken")


def test_what_is_missing_or_forbidden_is_named(gateway, bucket):
    assert "gs://bucket/none: No such file" in files("cat", bucket / "none", status=1)
    for action in ("probe", "put", "list"):
        assert "there is no bucket other" in files(action, "gs://other/a", status=1)
    gateway.fail("POST", as_json(403, error={"message": "no storage.objects.create"}))
    assert "denied: HTTP 403: no storage.objects.create" in files("probe", bucket / "a", status=1)
    assert gateway.faults == bucket.names() == []


def test_without_curl_only_buckets_fail(tmp_path, gateway, bucket):
    tool = [*without_libraries("libcurl.so.4", "libcurl-gnutls.so.4"), BIN / "file_tool"]
    assert run(*tool, "cat", local(tmp_path, b"text")).stdout == "text"
    assert "Install libcurl4" in run(*tool, "cat", bucket / "a", status=1).stderr


def test_every_request_outlasts_faults(tmp_path, gateway, bucket):
    for pattern in ("POST", "PUT", r"GET .*/o/a$", "alt=media", "delimiter", r"DELETE .*/o/a"):
        gateway.fail(pattern, Answer(429), None, Answer(503))
    path = bucket / "a"
    actions = ["put", path, "cat", path, "list", "gs://bucket", "remove", path]
    assert files("take", local(tmp_path, b"text"), *actions) == b"texta 4\n"
    assert gateway.faults == bucket.names() == []


def test_a_pause_is_as_long_as_the_server_asks(gateway, bucket):
    gateway.fail("/o/a", Answer(429, headers={"Retry-After": 1}))
    start = time.monotonic()
    assert files("exists", bucket / "a") == b"no\n"
    assert time.monotonic() - start >= 1


def test_an_upload_goes_on_from_what_the_server_has(tmp_path, gateway, bucket):
    def keep_a_part(call):
        call.headers["Content-Range"] = f"bytes 0-{MIB - 1}/{18 * MIB}"
        call.headers["Content-Length"], call.body = str(MIB), call.body[:MIB]
        gateway.forward(call)
        return Answer(503)

    gateway.fail("PUT", keep_a_part)
    files("take", local(tmp_path, noise(18 * MIB)), "put", bucket / "a")
    assert bucket.read("a") == noise(18 * MIB)
    assert [len(call.body) // MIB for call in gateway.seen("PUT")] == [1, 0, 16, 1]


def test_a_damaged_or_expired_upload_starts_again_and_never_replaces(tmp_path, gateway, bucket):
    def damage(call):
        call.body = flipped(call.body)
        return gateway.forward(call)

    gateway.fail("PUT", damage, Answer(410))
    files("take", local(tmp_path, b"good"), "put", bucket / "a")
    gateway.fail("PUT", damage, damage, damage)
    error = files("take", local(tmp_path, b"newer"), "put", bucket / "a", status=1)
    assert "CRC32C" in error and "upload_id" not in error
    assert bucket.read("a") == b"good"


@pytest.mark.parametrize("status", [429, 410])
def test_writes_in_a_row_outlast_the_limit(tmp_path, gateway, bucket, status):
    gateway.write_limit = status
    (tmp_path / "new").write_text("new")
    files("take", local(tmp_path, b"old"), "put", bucket / "a", "take", "new", "put", bucket / "a")
    assert bucket.read("a") == b"new"
    assert len(gateway.limited) <= 5


def test_reads_are_ranged_and_go_on_after_a_cut(gateway, bucket):
    def cut(call):
        answer = gateway.forward(call)
        answer.cut_at = 1000
        return answer

    bucket.write("a", noise(12 * MIB))
    assert files("tail", bucket / "a") == noise(12 * MIB)[-10:]
    (call,) = gateway.seen("alt=media&generation=[0-9]+$")
    assert call.headers["Range"] == f"bytes={12 * MIB - 10}-{12 * MIB - 1}"
    gateway.calls.clear()
    gateway.fail("alt=media", cut)
    assert files("stream", bucket / "a") == noise(12 * MIB)
    starts = [call.headers["Range"].split("-")[0] for call in gateway.seen("alt=media")]
    assert starts[:2] == ["bytes=0", "bytes=1000"] and len(starts) < 8


def test_a_damaged_or_replaced_download_is_noticed(gateway, bucket):
    def damage(call):
        answer = gateway.forward(call)
        answer.body = flipped(answer.body)
        return answer

    bucket.write("a", noise(2 * MIB))
    gateway.fail("alt=media", damage)
    assert files("cat", bucket / "a") == noise(2 * MIB)
    gateway.fail("alt=media", damage)
    assert "CRC32C" in files("stream", bucket / "a", status=1)
    gateway.fail("alt=media", gateway.forward, Answer(404))
    assert "replaced or removed" in files("stream", bucket / "a", status=1)
    bucket.write("small", b"old")
    gateway.fail("alt=media", lambda call: bucket.write("small", b"newer") or Answer(404))
    assert files("cat", bucket / "small") == b"newer"


def test_an_object_stored_with_gzip_encoding_is_inflated(gateway, bucket):
    bucket.write("a", gzip.compress(b"text" * 99))
    change = json.dumps({"contentEncoding": "gzip"})
    bucket.send("PATCH", "/storage/v1/b/bucket/o/a", change, {"Content-Type": "application/json"})
    assert files("cat", bucket / "a") == b"text" * 99
    assert gateway.seen("alt=media")[0].headers["Accept-Encoding"] == "gzip"


def test_a_server_that_is_down_or_silent_ends_in_an_error(monkeypatch, gateway, bucket):
    monkeypatch.setenv("LOCKSTEP_STORAGE_TIMEOUT", "1")
    gateway.fail("/o/busy", *[Answer(503)] * 20)
    assert "kept failing: HTTP 503" in files("cat", bucket / "busy", status=1)
    assert 3 <= len(gateway.calls) <= 7
    gateway.fail("/o/silent", *[lambda call: gateway.closing.wait() and None] * 2)
    assert "Timeout" in files("cat", bucket / "silent", status=1)


def log_in(monkeypatch, folder, gateway, name="key.json", **fields):
    user = {"client_id": "app7", "client_secret": "secret&1", "refresh_token": "secret/2"}
    urls = dict.fromkeys(["token_uri", "token_url"], f"http://{gateway.host}/token")
    fields = {"type": "authorized_user"} | urls | fields
    (folder / name).write_text(json.dumps(user | fields))
    if name == "key.json":
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(folder / name))


def test_a_service_account_signs_its_request(monkeypatch, tmp_path, gateway, bucket):
    key = tmp_path / "key.pem"
    run("openssl", "genpkey", "-algorithm", "RSA", "-out", key)
    account = {"type": "service_account", "client_email": "robot", "private_key": key.read_text()}
    log_in(monkeypatch, tmp_path, gateway, **account)
    gateway.demands_token = True
    assert files("exists", bucket / "a", "exists", bucket / "b") == b"no\nno\n"

    (call,) = gateway.seen("POST /token")
    form = parse_qs(call.body.decode())
    assert form["grant_type"] == ["urn:ietf:params:oauth:grant-type:jwt-bearer"]
    parts = form["assertion"][0].split(".")
    header, claims, signature = (base64.urlsafe_b64decode(part + "==") for part in parts)
    claims = json.loads(claims)
    assert json.loads(header)["alg"] == "RS256"
    assert (claims["iss"], claims["aud"]) == ("robot", f"http://{gateway.host}/token")
    assert claims["exp"] - claims["iat"] == 3600 and "devstorage.read_write" in claims["scope"]
    check = ["-prverify", key, "-signature", local(tmp_path, signature)]
    run("openssl", "dgst", "-sha256", *check, input=".".join(parts[:2]))


def test_the_login_of_gcloud_is_found(monkeypatch, tmp_path, gateway, bucket):
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))
    name = "application_default_credentials.json"
    log_in(monkeypatch, tmp_path, gateway, name, quota_project_id="billed")
    files("exists", bucket / "a")
    asked, used = gateway.calls
    assert parse_qs(asked.body.decode()) == {
        "grant_type": ["refresh_token"],
        "client_id": ["app7"],
        "client_secret": ["secret&1"],
        "refresh_token": ["secret/2"],
    }
    assert used.headers["Authorization"] == "Bearer secret-token-0"
    assert used.headers["X-Goog-User-Project"] == "billed"


def test_the_quota_project_of_the_environment_wins(monkeypatch, tmp_path, gateway, bucket):
    monkeypatch.setenv("GOOGLE_CLOUD_QUOTA_PROJECT", "named")
    monkeypatch.setenv("GCE_METADATA_HOST", gateway.host)
    files("exists", bucket / "a")
    log_in(monkeypatch, tmp_path, gateway, quota_project_id="billed")
    files("exists", bucket / "a")
    assert [call.headers["X-Goog-User-Project"] for call in gateway.seen("/o/a")] == 2 * ["named"]


FEDERATED = {"type": "external_account", "audience": "//pool", "subject_token_type": "urn:jwt"}
SCOPES = "https://www.googleapis.com/auth/"


def test_a_federated_token_is_read_anew_from_its_file(monkeypatch, tmp_path, gateway, bucket):
    def replace_it(call):
        subject.write_text("second")
        return Answer(401)

    subject = local(tmp_path, b"first+\n")
    more = {"credential_source": {"file": str(subject)}, "workforce_pool_user_project": "p"}
    log_in(monkeypatch, tmp_path, gateway, **FEDERATED, **more, client_id=None)
    gateway.fail("/o/a", replace_it)
    assert files("exists", bucket / "a") == b"no\n"
    first, second = (parse_qs(call.body.decode()) for call in gateway.seen("POST /token"))
    assert json.loads(first.pop("options")[0]) == {"userProject": "p"}
    assert first == {
        "grant_type": ["urn:ietf:params:oauth:grant-type:token-exchange"],
        "requested_token_type": ["urn:ietf:params:oauth:token-type:access_token"],
        "scope": [SCOPES + "devstorage.read_write"],
        "audience": ["//pool"],
        "subject_token_type": ["urn:jwt"],
        "subject_token": ["first+"],
    }
    assert second["subject_token"] == ["second"]
    assert gateway.calls[-1].headers["Authorization"] == "Bearer secret-token-1"


def test_a_federated_token_from_a_url_acts_as_an_account(monkeypatch, tmp_path, gateway, bucket):
    source = {
        "url": f"http://{gateway.host}/subject",
        "headers": {"Authorization": "bearer secret-9"},
        "format": {"type": "json", "subject_token_field_name": "value"},
    }
    account = {
        "service_account_impersonation_url": f"http://{gateway.host}/robot:generateAccessToken",
        "service_account_impersonation": {"token_lifetime_seconds": 600},
    }
    log_in(monkeypatch, tmp_path, gateway, **FEDERATED, **account, credential_source=source)
    gateway.fail("GET /subject", as_json(200, value="mine"))
    gateway.fail("POST /robot", as_json(200, accessToken="robot's"))
    files("exists", bucket / "a")
    asked, exchanged, impersonated, used = gateway.calls
    assert asked.headers["Authorization"] == "bearer secret-9"
    form = parse_qs(exchanged.body.decode())
    assert (form["subject_token"], form["scope"]) == (["mine"], [SCOPES + "cloud-platform"])
    assert base64.b64decode(exchanged.headers["Authorization"].split()[1]) == b"app7:secret&1"
    assert impersonated.headers["Authorization"] == "Bearer secret-token-0"
    assert json.loads(impersonated.body)["lifetime"] == "600s"
    assert used.headers["Authorization"] == "Bearer robot's"

    gateway.fail("GET /subject", as_json(403, error="secret-9 has expired"))
    assert "/subject: HTTP 403: *** has expired" in files("exists", bucket / "a", status=1)


@pytest.mark.parametrize("kind", ["authorized_user", "external_account_authorized_user"])
def test_a_user_impersonates_a_service_account(monkeypatch, tmp_path, gateway, bucket, kind):
    log_in(monkeypatch, tmp_path, gateway, type=kind)
    account = {
        "type": "impersonated_service_account",
        "service_account_impersonation_url": f"http://{gateway.host}/robot:generateAccessToken",
        "source_credentials": json.loads((tmp_path / "key.json").read_text()),
        "delegates": ["between"],
    }
    (tmp_path / "key.json").write_text(json.dumps(account))
    gateway.fail("POST /token", as_json(200, access_token="user's", refresh_token="newer"))
    gateway.fail("POST /robot", as_json(200, accessToken="old"), as_json(200, accessToken="new"))
    gateway.fail("/o/a", Answer(401))
    files("exists", bucket / "a")
    forms = [parse_qs(call.body.decode()) for call in gateway.seen("POST /token")]
    assert [form["refresh_token"] for form in forms] == [["secret/2"], ["newer"]]
    impersonated = gateway.seen("POST /robot")[0]
    assert impersonated.headers["Authorization"] == "Bearer user's"
    assert json.loads(impersonated.body) == {
        "scope": [SCOPES + "devstorage.read_write"],
        "lifetime": "3600s",
        "delegates": ["between"],
    }
    assert gateway.calls[-1].headers["Authorization"] == "Bearer new"


def test_a_vm_that_may_only_read_is_told_about_its_scope(monkeypatch, gateway, bucket):
    monkeypatch.setenv("GCE_METADATA_HOST", gateway.host)
    gateway.fail("POST", as_json(403, error={"message": "Provided scope(s) are not authorized"}))
    assert "the scope storage-rw" in files("probe", bucket / "a", status=1)


def test_tokens_are_renewed_when_old_or_refused(monkeypatch, gateway, bucket):
    monkeypatch.setenv("GCE_METADATA_HOST", gateway.host)
    gateway.demands_token, gateway.token_life = True, 2
    gateway.fail("/token", Answer(503))
    gateway.fail("/o/c", Answer(401))
    files("exists", bucket / "a", "sleep", 1, "exists", bucket / "b", "exists", bucket / "c")
    assert {call.headers["Metadata-Flavor"] for call in gateway.seen("/token")} == {"Google"}
    used = [call.headers["Authorization"] for call in gateway.seen("/o/")]
    assert len(used) == 4 and used[0] != used[1] and used[2] != used[3]


def test_no_error_shows_a_secret(monkeypatch, tmp_path, gateway, bucket):
    def error_after(pattern, fault):
        gateway.fail(pattern, fault)
        error = files("cat", bucket / "a", status=1)
        assert not any(word in error for word in ("secret-", "secret&", "secret%", "secret/"))
        return error

    log_in(monkeypatch, tmp_path, gateway)
    assert "Bearer ***" in error_after(
        "/o/a", lambda call: as_json(403, error={"message": call.headers["Authorization"]})
    )
    assert "invalid_grant" in error_after(
        "/token",
        lambda call: as_json(400, error="invalid_grant", error_description=call.body.decode()),
    )
    assert "not valid JSON" in error_after("/token", Answer(200, b'{"access_token": "secret-1'))
    assert "not allowed" in error_after("/token", as_json(200, access_token="secret-1\r\nX: 1"))
    (tmp_path / "key.json").write_text('{"private_key": "secret-key')
    assert "key.json: it is not valid JSON" in error_after("/token", None)


@pytest.mark.parametrize(
    "fields, cause",
    [
        ({"type": "gdch_service_account"}, '"gdch_service_account"; those supported are'),
        (FEDERATED | {"credential_source": {"environment_id": "aws1"}}, "source is AWS"),
        (FEDERATED | {"credential_source": {"executable": {}}}, "source is an executable"),
        (FEDERATED, "needs either a file or a url"),
        (FEDERATED | {"credential_source": {"file": "none"}}, "no subject token came from none"),
        ({"type": "service_account"}, "they have no client_email"),
        ({"type": "service_account", "client_email": "a", "private_key": "b"}, "not an RSA key"),
    ],
)
def test_credentials_that_cannot_be_used(monkeypatch, tmp_path, gateway, bucket, fields, cause):
    log_in(monkeypatch, tmp_path, gateway, **fields)
    assert cause in files("cat", bucket / "a", status=1)
    assert gateway.calls == []


def test_without_a_token_nothing_goes_to_the_real_service(monkeypatch, gateway):
    """The gateway is also the proxy, so a request that did leave would end there."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("https_proxy", f"http://{gateway.host}")
    monkeypatch.setenv("GCE_METADATA_HOST", gateway.host)
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    gateway.fail("/token", Answer(404))
    assert "no access token came" in files("cat", "gs://bucket/a", status=1)
    assert gateway.calls == gateway.seen("GET /computeMetadata")
