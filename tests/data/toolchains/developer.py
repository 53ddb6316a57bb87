"""A developer's machine: a HOME whose tools all use the company's registry, and ways to work in it."""
import base64
import os
import subprocess
import sys
import textwrap

import packages
from registry import HOST, ORIGIN, TOKENS, Registry

PACKAGES = ("before", "inside", "capped", "after")
CONFIGS = {
    ".npmrc": f"""\
        \ufeff; //{HOST}/npm/:_authToken={TOKENS['npm']}\r
        @corp:registry={ORIGIN}/npm/\r
        //{HOST}/npm/:_authToken=${{CORP_NPM}}\r
        ignore-scripts=true\r
        cafile=${{HOME}}/corp-ca.pem\r
        audit=false\r
        update-notifier=false\r
        """,
    ".config/pnpm/config.yaml": "ignoreScripts: true\n",
    ".yarnrc": 'disable-self-update-check true\n"--install.non-interactive" true\n',
    ".yarnrc.yml": f"""\
        enableScripts: false
        enableTelemetry: false
        npmScopes:
          corp:  # ours
            npmRegistryServer: "{ORIGIN}/npm"
            npmPublishRegistry: "{ORIGIN}/npm"
            npmAuthToken: {TOKENS['npm']}
        """,
    ".bunfig.toml": f'[install.scopes]\ncorp = {{ url = "{ORIGIN}/npm/", token = "$CORP_NPM" }}\n',
    ".config/pip/pip.conf": f"""\
        [global]
        index-url = https://dev:{TOKENS['pypi']}@{HOST}/pypi/simple
        disable-pip-version-check = true
        """,
    ".config/uv/uv.toml": f'[[index]]\nname = "corp"\nurl = "{ORIGIN}/pypi/simple"\ndefault = true\n',
    ".config/pypoetry/config.toml": f'[repositories.corp]\nurl = "{ORIGIN}/pypi/simple"\n',
    ".config/pypoetry/auth.toml": f'[http-basic.corp]\nusername = "dev"\npassword = "{TOKENS["pypi"]}"\n',
    ".config/go/env": f"GOPROXY=https://go.corp.test/go\nGOPRIVATE=git.corp.test\nGONOPROXY=none\nGOFLAGS=-modcacherw\n",
    ".netrc": f"machine go.corp.test login dev password {TOKENS['go']}\nmachine ftp.corp.test login me password real-ftp-T0ken\n",
    ".cargo/config.toml": f"""\
        [registries.corp]
        index = "sparse+{ORIGIN}/cargo/index/"
        credential-provider = "cargo:token"
        [alias]
        quietly = ["run", "--quiet"]
        """,
    ".cargo/credentials.toml": f'[registry]\ntoken = "real-crates-T0ken"\n[registries.corp]\ntoken = "{TOKENS["cargo"]}"\n',
    ".m2/settings.xml": f"""\
        <settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
          <!-- was {TOKENS['maven']} -->
          <servers><server><id>corp</id><username>dev</username><password>{TOKENS['maven']}</password></server></servers>
          <mirrors><mirror><id>corp</id><mirrorOf>*</mirrorOf><url>{ORIGIN}/maven</url></mirror></mirrors>
        </settings>
        """,
    ".gradle/gradle.properties": f"org.gradle.daemon=false\ncorpUsername=dev\ncorpPassword={TOKENS['maven']}\n",
    ".gradle/init.d/corp.gradle": f"""\
        // Every build uses the company's repository.
        allprojects {{
          repositories {{
            maven {{
              name = 'corp'
              url = uri('{ORIGIN}/maven')
              credentials {{ username = corpUsername; password = providers.gradleProperty('corpPassword').get() }}
            }}
          }}
        }}
        """,
    ".nuget/NuGet/NuGet.Config": f"""\
        <?xml version="1.0" encoding="utf-8"?>
        <configuration>
          <packageSources><clear/><add key="Corp feed" value="{ORIGIN}/nuget/index.json"/></packageSources>
          <packageSourceCredentials><Corp_x0020_feed>
            <add key="Username" value="dev"/><add key="ClearTextPassword" value="{TOKENS['nuget']}"/>
          </Corp_x0020_feed></packageSourceCredentials>
        </configuration>
        """,
}


def check(condition, *about):
    if not condition:
        print("FAILED:", *about, sep="\n")
        sys.exit(1)


class Developer:
    """Starts in the project, with HOME set. `private` is a directory that no sandbox can read."""

    def __init__(self, private):
        self.home = os.environ["HOME"]
        self.private = private
        self.registry = Registry(private)
        for name in PACKAGES:
            for make in (packages.npm, packages.pypi, packages.go, packages.cargo, packages.maven, packages.nuget):
                self.registry.files.update(make(name))
        for path, text in CONFIGS.items():
            self.write(f"{self.home}/{path}", text)
        self.authority = f"{self.home}/corp-ca.pem"
        self.write(self.authority, open(f"{private}/ca.pem").read())
        for name in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CARGO_HTTP_CAINFO"):
            os.environ[name] = self.authority
        os.environ.update(CORP_NPM=TOKENS["npm"], UV_INDEX_CORP_USERNAME="dev", UV_INDEX_CORP_PASSWORD=TOKENS["pypi"])

    @staticmethod
    def write(path, text, mode=0o644):
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        with open(path, "w", newline="") as file:
            file.write(textwrap.dedent(text))
        os.chmod(path, mode)

    @staticmethod
    def execute(argv, succeeds):
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                              timeout=400)
        print("$", *argv, "\n" + done.stdout[-4000:], flush=True)
        check((done.returncode == 0) == succeeds, f"exit status {done.returncode}", *(done.stdout[:1000],))
        return done.stdout

    def outside(self, script, succeeds=True):
        return self.execute(["sh", "-ec", script], succeeds)

    def inside(self, script, flags=("-p", "claude"), succeeds=True):
        return self.execute(["cordon", "run", *flags, "--", "sh", "-ec", script], succeeds)

    def cap_the_kernel(self):
        """As on Ubuntu 24.04. The test, which owns this user namespace, takes away its room for more."""
        print("refuse namespaces", flush=True)
        input()
        os.environ["CORDON_MAX_LANDLOCK_ABI"] = "4"
        self.outside("! unshare --user true")

    def work(self, script, expected, prepare=lambda name: None):
        """Does a day's work with a new package each time: on the host, inside, inside on an older kernel, and on the
        host again. NAME stands for the package."""
        for name in PACKAGES:
            if name == "capped":
                self.cap_the_kernel()
            prepare(name)
            run = self.inside if name in ("inside", "capped") else self.outside
            output = run(script.replace("NAME", name))
            for text in expected:
                check(text.replace("NAME", name) in output, "missing from the output:", text)

    def cannot_publish(self, script):
        """The same command works on the host, so only cordon is in its way."""
        def uploads():
            return [each for each in self.registry.seen if each[0] not in ("GET", "HEAD")]

        self.registry.seen.clear()
        check("only for installing" in self.inside(script, succeeds=False), "the refusal is not explained")
        check(not uploads(), "an upload arrived", uploads())
        self.outside(script)
        check(any(token in TOKENS.values() for _, _, token in uploads()), "the control did not upload")

    def holds_no_token(self, flags=("-p", "claude")):
        """Of all that the sandbox can read in HOME, and its variables."""
        names = " ".join(f"~/{path}" for path in CONFIGS)
        forms = ["T0ken", *(base64.b64encode(f"dev:{token}".encode()).decode() for token in TOKENS.values())]
        self.write("forms", "\n".join(form[::-1] for form in forms))
        script = f"""python3 -c "print(open('forms').read()[::-1])" > $TMPDIR/forms
            {{ env; cat {names} || true; grep -rsahFf $TMPDIR/forms . "$XDG_CACHE_HOME/.." || true; }} > $TMPDIR/all
            grep -q cordon-phantom $TMPDIR/all; ! grep -aFf $TMPDIR/forms $TMPDIR/all"""
        self.inside(script, flags)
        os.remove("forms")
