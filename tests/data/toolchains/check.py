"""Usage: check.py CASE PRIVATE-DIRECTORY TOOLS-DIRECTORY. Each case works with one real toolchain."""
import glob
import json
import os
import shutil
import sys

import packages
from developer import Developer, check
from registry import ORIGIN, TOKENS

case, private, tools = sys.argv[1:]
dev = Developer(private)
node_modules = f"{tools}/node-tools/node_modules"
os.environ["PATH"] = f"{node_modules}/.bin:{tools}/toolchains/bin:{tools}/slow-toolchains/bin:" + os.environ["PATH"]


def start_node_project():
    dev.write("package.json", json.dumps({"name": "@corp/app", "version": "1.0.0", "license": "MIT",
                                          "scripts": {"test": "node test.js"}}))
    return lambda name: dev.write("test.js", f"console.log('got', require('@corp/{name}'))")


def no_script_ran():
    check(not dev.outside("find . -name script-ran"), "an install script ran")


def npm():
    dev.work("npm install @corp/NAME; npm test", ["got NAME"], start_node_project())
    no_script_ran()
    check("tool inside" in dev.inside("cd $TMPDIR; npx --yes @corp/inside"))
    dev.cannot_publish("npm publish")


def pnpm():
    dev.work("pnpm add @corp/NAME; pnpm test", ["got NAME"], start_node_project())
    no_script_ran()
    check("tool inside" in dev.inside("pnpm dlx @corp/inside"))
    # Also for node_modules that was made inside, and without an agent's profile.
    shutil.rmtree("node_modules")
    dev.inside("pnpm remove @corp/after; pnpm remove @corp/capped", ["-p", "node-dev"])
    dev.outside("pnpm remove @corp/inside")


def bun():
    dev.work("bun add @corp/NAME; bun run test; bun x @corp/NAME", ["got NAME", "tool NAME"], start_node_project())


def yarn_classic():
    os.environ["PATH"] = f"{node_modules}/yarn/bin:" + os.environ["PATH"]
    dev.work("yarn add @corp/NAME; yarn test", ["got NAME"], start_node_project())


def yarn():
    dev.write(f"{dev.home}/bin/yarn", f'#!/bin/sh\nexec node {node_modules}/berry/bin/yarn.js "$@"', 0o755)
    os.environ["PATH"] = f"{dev.home}/bin:" + os.environ["PATH"]
    dev.work("yarn add @corp/NAME; yarn test", ["got NAME"], start_node_project())
    check("got after" in dev.inside("yarn test"), "what the host installed is not found")
    check("tool inside" in dev.inside("yarn dlx @corp/inside"))
    dev.cannot_publish("yarn npm publish")


def pip():
    dev.outside("python3 -m venv .venv")
    dev.work(". .venv/bin/activate; pip install NAME; NAME", ["tool NAME"])


def uv():
    dev.write("pyproject.toml", '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.9"\n')
    dev.work("uv add NAME; uv run python -c 'import NAME; print(\"got\", NAME.__name__)'; uvx NAME", ["got NAME", "tool NAME"])
    with open("before-1.0-py3-none-any.whl", "wb") as wheel:
        wheel.write(dev.registry.files["/pypi/files/before-1.0-py3-none-any.whl"])
    dev.cannot_publish(f"uv publish --publish-url {ORIGIN}/pypi/ -u dev -p $UV_INDEX_CORP_PASSWORD *.whl")
    del os.environ["UV_INDEX_CORP_USERNAME"], os.environ["UV_INDEX_CORP_PASSWORD"]
    dev.outside(f"uv auth login {ORIGIN}/pypi/simple --username dev --password {TOKENS['pypi']}")
    check("tool after" in dev.inside("uvx after"))


def poetry():
    dev.write("pyproject.toml", f"""\
        [tool.poetry]
        name = "app"
        version = "1"
        description = ""
        authors = []
        [tool.poetry.dependencies]
        python = "^3.9"
        [[tool.poetry.source]]
        name = "corp"
        url = "{ORIGIN}/pypi/simple"
        """)
    dev.work("poetry add --source corp NAME==1.0; poetry run NAME", ["tool NAME"])


def go_downloads():
    dev.write("go.mod", "module app\n\ngo 1.19\n")
    dev.work("go get git.corp.test/NAME; go list -m all; go env GOPRIVATE", ["git.corp.test/NAME v1.0.0"])
    # What the host has is not fetched again, but does not pass for the latest.
    dev.registry.seen.clear()
    dev.inside("go mod download git.corp.test/after")
    check(not dev.registry.seen, dev.registry.seen)
    dev.outside("go list -m -versions git.corp.test/after")
    dev.registry.files.update(packages.go("after", "v1.1.0"))
    check("v1.1.0" in dev.inside("go get git.corp.test/after@latest", ["-p", "go-dev"]))
    dev.inside("go clean -modcache; go mod download git.corp.test/before", [])
    check(f"{dev.home}/go/pkg/mod\n" in dev.inside("go env GOMODCACHE", ["--allow", f"{dev.home}/go"]))


def go():
    def prepare(name):
        dev.write("app_test.go", f"""\
            package app
            import ("testing"; "git.corp.test/{name}")
            func TestIt(t *testing.T) {{ t.Log("got", {name}.Name) }}
            """)

    dev.write("go.mod", "module app\n\ngo 1.19\n")
    dev.work("go get git.corp.test/NAME; go test -vet=off -v; go run git.corp.test/NAME/cmd@latest",
             ["got NAME", "tool NAME"], prepare)


def cargo():
    def prepare(name):
        dev.write("src/main.rs", f'fn main() {{ println!("got {{}}", {name}::NAME); }}\n#[test] fn it() {{ main() }}')

    dev.write("Cargo.toml", '[package]\nname = "app"\nversion = "1.0.0"\nedition = "2021"\n')
    dev.work("cargo add --registry corp NAME; cargo quietly; cargo test", ["got NAME", "1 passed"], prepare)
    check("tool inside" in dev.inside("cargo install --registry corp inside; $CARGO_HOME/bin/inside"))
    dev.inside("cargo fetch --offline", ["--workdir", shutil.copytree(".", "../copy", ignore=lambda *_: ["target"])])
    check(f"{dev.home}/.cargo\n" in dev.inside("echo $CARGO_HOME; cargo fetch", ["--allow", f"{dev.home}/.cargo"]))
    dev.cannot_publish("cargo yank --registry corp before@1.0.0")


def trust_in_java(variable):
    store = f"{dev.home}/corp.jks"
    dev.outside(f"keytool -importcert -noprompt -file {dev.authority} -storetype jks -keystore {store} -storepass changeit")
    os.environ[variable] = f"-Djavax.net.ssl.trustStore={store} -XX:TieredStopAtLevel=1"


def maven():
    def plugin(name):
        found = glob.glob(f"/usr/share/maven-repo/org/apache/maven/plugins/maven-{name}-plugin/*/*.jar")
        version = max((path.split("/")[-2] for path in found if not os.path.islink(os.path.dirname(path))),
                      key=lambda text: [int(part) for part in text.split(".") if part.isdigit()])
        return f"<plugin><artifactId>maven-{name}-plugin</artifactId><version>{version}</version></plugin>"

    def prepare(name):
        dev.write("pom.xml", f"""\
            <project><modelVersion>4.0.0</modelVersion><groupId>test.corp</groupId><artifactId>app</artifactId>
              <version>1</version><properties><maven.compiler.release>17</maven.compiler.release></properties>
              <dependencies>
                <dependency><groupId>test.corp</groupId><artifactId>{name}</artifactId><version>1.0</version></dependency>
                <dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>
              </dependencies>
              <build><plugins>{plugin("compiler")}{plugin("resources")}{plugin("surefire")}</plugins></build>
            </project>""")
        dev.write("src/test/java/AppTest.java", f"""\
            public class AppTest {{ @org.junit.Test public void it() throws Exception {{
              System.out.println("got " + new String(getClass().getResourceAsStream("/{name}.txt").readAllBytes()));
            }} }}""")

    trust_in_java("MAVEN_OPTS")
    dev.work("mvn -B -q test", ["got NAME"], prepare)
    dev.inside("mvn -B -q -o validate test-compile", ["-p", "java-dev"])


def gradle():
    def prepare(name):
        dev.write("build.gradle", f"""\
            plugins {{ id 'application' }}
            dependencies {{ implementation 'test.corp:{name}:1.0' }}
            application {{ mainClass = 'App' }}
            """)
        dev.write("src/main/java/App.java", f"""\
            public class App {{ public static void main(String[] words) throws Exception {{
              System.out.println("got " + new String(App.class.getResourceAsStream("/{name}.txt").readAllBytes()));
            }} }}""")

    trust_in_java("GRADLE_OPTS")
    dev.work("gradle --quiet run", ["got NAME"], prepare)
    dev.registry.seen.clear()
    check("got after" in dev.inside("gradle --quiet run"))
    check(not dev.registry.seen, "what the host has was fetched again", dev.registry.seen)


def dotnet():
    def prepare(name):
        dev.write("Program.cs", f'System.Console.WriteLine("got " + {name}_.Name);')

    root = f"{tools}/slow-toolchains/lib/dotnet"
    os.environ.update(DOTNET_ROOT=root, PATH=os.environ["PATH"] + ":" + root, DOTNET_CLI_TELEMETRY_OPTOUT="1",
                      DOTNET_SYSTEM_GLOBALIZATION_INVARIANT="1", DOTNET_NOLOGO="1")
    major = os.listdir(f"{root}/sdk")[0].split(".")[0]
    dev.write("app.csproj", f"""<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><OutputType>Exe</OutputType>
        <TargetFramework>net{major}.0</TargetFramework><UseSharedCompilation>false</UseSharedCompilation>
        </PropertyGroup></Project>""")
    dev.work("dotnet add package NAME --version 1.0.0; dotnet run", ["got NAME"], prepare)
    dev.registry.seen.clear()
    dev.inside("dotnet restore")
    check(not [each for each in dev.registry.seen if "/after/" in each[1]], "what the host has was fetched again")
    dev.cannot_publish("dotnet nuget push --source 'Corp feed' --api-key x ~/.nuget/packages/before/1.0.0/*.nupkg")


def browsers():
    for locate in (f"require('{node_modules}/playwright-core').chromium.executablePath()",
                   f"require('{node_modules}/puppeteer').executablePath()"):
        browser = dev.outside(f'node -p "{locate}"').strip()
        dev.write(browser, "#!/bin/sh\necho the browser\n", 0o755)
        script = f'browser=$(node -p "{locate}"); "$browser"; ! echo >> "$browser"'
        check("the browser" in dev.inside(script, []))
        check(open(browser).read().endswith("browser\n"))
    dev.inside('[ -z "$(ls "$XDG_CACHE_HOME/ms-playwright")" ]', ["--no-tool-config"])


def logins():
    fetch = f'curl -sS -H "Authorization: Bearer $CORP_NPM" -o /dev/null -w "%{{http_code}} " '

    def answers(words, flags=("-p", "claude")):
        dev.registry.seen.clear()
        output = dev.inside(fetch + words + " || true", flags)
        return output, [token for _, _, token in dev.registry.seen]

    check(answers(f"{ORIGIN}/npm/@corp%2fbefore")[1] == [TOKENS["npm"]])
    check(answers(f"{ORIGIN}/npm/@corp%2fbefore", ["--allow-net"])[1] == [TOKENS["npm"]])
    check(answers(f"{ORIGIN}/admin/users")[1] == [""], "the login went beyond the registry")
    for words in (f"{ORIGIN}/npm/-/npm/v1/tokens", f"-X DELETE {ORIGIN}/npm/@corp%2fbefore",
                  f"-X POST {ORIGIN}/npm/-/v1/login"):
        output, tokens = answers(words)
        check("403" in output and not tokens, words)
    # A registry that only the project names is not allowed, and gets no login even if the user allows it.
    dev.write(".npmrc", "registry=https://other.corp.test/npm/\n//other.corp.test/npm/:_authToken=${CORP_NPM}\n")
    other = "https://other.corp.test/npm/@corp%2fbefore"
    check(answers(other)[1] == [])
    sent = answers(other, ["-p", "claude", "--allow-domain", "other.corp.test"])[1]
    check(len(sent) == 1 and "T0ken" not in sent[0], sent)
    # Nor is the user's, where the public one is not, or without the user's configs.
    check(answers(f"{ORIGIN}/npm/@corp%2fbefore", ["--allow-domain", "example.test"])[1] == [])
    check(answers(f"{ORIGIN}/npm/@corp%2fbefore", ["-p", "claude", "--no-tool-config"])[1] == [])
    dev.inside("! cat ~/.npmrc", ["-p", "claude", "--no-tool-config"])
    dev.inside("! cat ~/.npmrc", ["-p", "claude", "--deny", "~/.npmrc"])
    check("go.corp.test" in dev.inside("cat ~/.netrc; ! grep ftp ~/.netrc"))


def vite():
    dev.write(".env", "VITE_TITLE=Hello\nSTRIPE_SECRET=real-stripe-T0ken\n")
    dev.write("index.html", "<title>%VITE_TITLE%</title>")
    dev.inside("vite build; grep Hello dist/index.html; ! grep T0ken .env", ["--mask", "**/.env"])
    check("--mask" in dev.inside("vite build", ["--deny", "**/.env"], succeeds=False))


def masked_key():
    dev.write(".env", f"PORT=3000\nCORP_KEY={TOKENS['nuget']}\n")
    dev.write("config.json", json.dumps({"feed": {"key": TOKENS["cargo"]}}))
    routes = {"corp": {"upstream": f"{ORIGIN}/nuget", "credential_key": "env://CORP_KEY"},
              "feed": {"upstream": f"{ORIGIN}/cargo", "credential_key": "mask://config.json#feed.key"}}
    dev.write(f"{private}/app.json", json.dumps({"filesystem": {"mask": [".env", "config.json"]},
                                                 "network": {"credentials": list(routes), "custom_credentials": routes}}))
    dev.inside(f"""[ -z "$(grep T0ken .env config.json)" ]; unset CORP_KEY; . ./.env
        curl -fsS -H "Authorization: Bearer $CORP_KEY" {ORIGIN}/nuget/index.json
        curl -fsS -H "Authorization: Bearer $(grep -o 'cordon-[^"]*' config.json)" {ORIGIN}/cargo/index/config.json
        """, ["-p", f"{private}/app.json", "--no-tool-config"])
    check([token for _, _, token in dev.registry.seen] == [TOKENS["nuget"], TOKENS["cargo"]], dev.registry.seen)


globals()[case]()
if case not in ("vite", "masked_key"):
    dev.holds_no_token()
