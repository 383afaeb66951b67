"""The pages on policies and security."""

import hmac
import json
import shutil
import tomllib
from datetime import datetime

from snippets import ROOT, runs

POLICIES = "docs/policies.md"
SECURITY = "docs/security.md"


def settings(shell, arguments):
    explained = json.loads(shell(f"airsl-wasm policy explain --json {arguments}").stdout)
    return [(setting["key"], setting["value"]) for setting in explained["settings"]]


@runs(POLICIES, commands="--policy reports.toml")
def test_each_command_runs_under_its_own_policy(shell, tmp_path, commands):
    shutil.copytree(ROOT / "policies/tenants", tmp_path / "policies/tenants")
    (tmp_path / "srv").mkdir()
    (tmp_path / "reports.toml").write_text('version = 1\ncapabilities.env.read = ["TITLE"]\n')
    (tmp_path / "job.lua").write_text("print((next(airsstack.env.all())))")
    variables = "unset LANG; export TITLE=a ACME_REGION=b BILLING_TOKEN=example-token\n"
    done = shell(variables + commands.replace("/srv", '"$PWD/srv"'))
    assert done.stdout == "TITLE\nACME_REGION\n"


@runs(POLICIES, policy='extends = "confined"')
def test_the_whole_policy_file_loads(shell, tmp_path, policy):
    (tmp_path / "acme.toml").write_text(policy)
    here = tmp_path.resolve()
    loaded = settings(shell, f"acme.toml --tenant acme --var ROOT={here}")
    assert ("capabilities.fs.read", f"{here}/data") in loaded
    assert ("capabilities.fs.read", f"{here}/tenants/acme") in loaded
    assert ("capabilities.proc.run", "git") in loaded
    assert ("limits.timeout", "30s") in loaded


@runs(POLICIES, secrets="capabilities.secrets.webhook")
def test_the_named_secret_verifies_a_signature(shell, tmp_path, secrets):
    (tmp_path / "webhook").write_text("example-key\n")
    (tmp_path / "policy.toml").write_text("version = 1\n" + secrets.replace("/run/secrets/", ""))
    signature = hmac.new(b"example-key", b"body", "sha256").hexdigest()
    script = f"""for _, body in ipairs {{ "body", "forged" }} do
        print(airsstack.hash.verify("webhook", body, "{signature}"))
    end"""
    done = shell("BILLING_TOKEN=example-token airsl-wasm run --policy policy.toml -", stdin=script)
    assert done.stdout == "true\nfalse\n"
    assert "BILLING_TOKEN" in str(dict(settings(shell, "policy.toml"))["capabilities.http.secrets"])


@runs(POLICIES, commands="policy diff")
def test_diff_fails_once_the_policy_has_widened(shell, tmp_path, commands):
    shutil.copytree(ROOT / "policies/tenants", tmp_path / "tenants")
    shell("""
        unset "${!GIT_@}"
        export GIT_CONFIG_GLOBAL=/dev/null
        git init --quiet --initial-branch main
        git add tenants
        git -c user.name=test -c user.email=test@example.com commit --quiet --message tenants
    """)
    shell(commands)
    acme = tmp_path / "tenants/acme.toml"
    acme.write_text(acme.read_text().replace('["ACME_REGION"]', '["ACME_REGION", "TZ"]'))
    assert "TZ" in shell(commands, code=1).stdout


@runs(POLICIES, commands="policy learn")
def test_the_learnt_policy_allows_just_what_the_run_did(shell, tmp_path, commands):
    (tmp_path / "order").write_text("tea")
    (tmp_path / "job.lua").write_text("print(airsstack.fs.read('order'))")
    shell(commands)
    learnt = tomllib.loads((tmp_path / "job.toml").read_text())
    assert learnt["capabilities"] == {"fs": {"read": [str(tmp_path.resolve() / "order")]}}
    assert shell("airsl-wasm run --policy job.toml job.lua").stdout == "tea\n"


@runs(SECURITY, command="--output-limit")
def test_the_limits_for_untrusted_code_stop_a_flood(shell, tmp_path, command):
    (tmp_path / "script.lua").write_text("while true do print(('x'):rep(100000)) end")
    done = shell(command, code=1)
    assert len(done.stdout) == 1 << 20
    assert "output limit" in done.stderr


@runs(SECURITY, shown='"outcome":"ok"')
def test_a_report_has_the_fields_and_limits_shown(shell, tmp_path, shown):
    shell("airsl-wasm run --report report.json -e 'print(1)'")
    report, example = json.loads((tmp_path / "report.json").read_text()), json.loads(shown)
    assert list(report) == list(example)
    for steady in ("format", "outcome", "instructions", "output_bytes", "disk_bytes", "limits"):
        assert report[steady] == example[steady]


@runs(SECURITY, shown='"kind":"runtime"')
def test_a_reported_error_is_as_shown(shell, tmp_path, shown):
    (tmp_path / "job.lua").write_text("\n\nerror { code = 42 }\n")
    shell("airsl-wasm run --report report.json job.lua", code=1)
    error = json.loads((tmp_path / "report.json").read_text())["error"]
    assert error["message"].startswith("job.lua:3: ")
    assert error | {"message": "job.lua:3: …", "traceback": "…"} == json.loads(shown)


@runs(SECURITY, shown='"operation"')
def test_an_audit_record_is_as_shown(shell, tmp_path, shown):
    shell("""
        mkdir data
        touch data/in.txt
        airsl-wasm run --allow-read data --audit audit.jsonl -e 'airsstack.fs.read("data/in.txt")'
    """)
    record = json.loads((tmp_path / "audit.jsonl").read_text())
    example = json.loads(shown.replace("/srv", str(tmp_path.resolve())))
    assert datetime.fromisoformat(record["time"]).tzname() == "UTC"
    assert record | {"time": example["time"]} == example
