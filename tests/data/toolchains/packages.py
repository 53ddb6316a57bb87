"""Small real packages of each ecosystem. Each function gives the registry's files for one, by path."""
import base64
import hashlib
import io
import json
import tarfile
import zipfile

from registry import ORIGIN


def tar(files):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        for name, text in files.items():
            info = tarfile.TarInfo(name)
            info.size, info.mode = len(text), 0o755
            archive.addfile(info, io.BytesIO(text.encode()))
    return out.getvalue()


def zipped(files):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return out.getvalue()


def as_json(value):
    return json.dumps(value).encode()


def npm(name):
    manifest = {"name": f"@corp/{name}", "version": "1.0.0", "bin": {name: "cli.js"},
                "scripts": {"postinstall": "touch script-ran"}}
    archive = tar({"package/package.json": json.dumps(manifest), "package/index.js": f"module.exports = '{name}'",
                   "package/cli.js": f"#!/usr/bin/env node\nconsole.log('tool {name}')"})
    path = f"/npm/@corp/{name}/-/{name}-1.0.0.tgz"
    dist = {"tarball": ORIGIN + path, "shasum": hashlib.sha1(archive).hexdigest(),
            "integrity": "sha512-" + base64.b64encode(hashlib.sha512(archive).digest()).decode()}
    listing = {"name": manifest["name"], "dist-tags": {"latest": "1.0.0"}, "time": {"1.0.0": "2020-01-01T00:00:00Z"},
               "versions": {"1.0.0": {**manifest, "dist": dist}}}
    return {path: archive, f"/npm/@corp/{name}": as_json(listing)}


def pypi(name):
    info = f"{name}-1.0.dist-info"
    files = {f"{name}.py": f"NAME = '{name}'\ndef main(): print('tool {name}')\n",
             f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
             f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
             f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n"}
    wheel = zipped({**files, f"{info}/RECORD": "".join(f"{each},,\n" for each in [*files, f"{info}/RECORD"])})
    file = f"{name}-1.0-py3-none-any.whl"
    link = f'<a href="../../files/{file}#sha256={hashlib.sha256(wheel).hexdigest()}">{file}</a>'
    return {f"/pypi/files/{file}": wheel, f"/pypi/simple/{name}/": f"<!DOCTYPE html><html>{link}</html>".encode()}


def go(name, version="v1.0.0"):
    module = f"git.corp.test/{name}"
    mod = f"module {module}\n\ngo 1.19\n"
    files = {"go.mod": mod, "lib.go": f'package {name}\n\nconst Name = "{name}"\n',
             "cmd/main.go": f'package main\n\nfunc main() {{ println("tool {name}") }}\n'}
    base = f"/go/{module}/@v/"
    return {base + "list": f"{version}\n".encode(), base + version + ".mod": mod.encode(),
            base + version + ".info": as_json({"Version": version, "Time": "2020-01-01T00:00:00Z"}),
            base + version + ".zip": zipped({f"{module}@{version}/{each}": text for each, text in files.items()})}


def cargo(name):
    top = f"{name}-1.0.0"
    crate = tar({f"{top}/Cargo.toml": f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n',
                 f"{top}/src/lib.rs": f'pub const NAME: &str = "{name}";',
                 f"{top}/src/main.rs": f'fn main() {{ println!("tool {name}"); }}'})
    entry = {"name": name, "vers": "1.0.0", "deps": [], "cksum": hashlib.sha256(crate).hexdigest(), "features": {}}
    config = {"dl": f"{ORIGIN}/cargo/api/v1/crates", "api": f"{ORIGIN}/cargo", "auth-required": True}
    return {"/cargo/index/config.json": as_json(config), f"/cargo/index/{name[:2]}/{name[2:4]}/{name}": as_json(entry),
            f"/cargo/api/v1/crates/{name}/1.0.0/download": crate}


def maven(name):
    base = f"/maven/test/corp/{name}/1.0/{name}-1.0"
    pom = ("<project><modelVersion>4.0.0</modelVersion><groupId>test.corp</groupId>"
           f"<artifactId>{name}</artifactId><version>1.0</version></project>")
    return {base + ".pom": pom.encode(), base + ".jar": zipped({f"{name}.txt": name})}


def nuget(name):
    spec = (f"<package><metadata><id>{name}</id><version>1.0.0</version><authors>corp</authors>"
            "<description>x</description></metadata></package>")
    props = f'<Project><ItemGroup><Compile Include="$(MSBuildThisFileDirectory){name}.cs"/></ItemGroup></Project>'
    package = zipped({f"{name}.nuspec": spec, f"build/{name}.props": props,
                      f"build/{name}.cs": f'static class {name}_ {{ public const string Name = "{name}"; }}'})
    resources = [{"@id": f"{ORIGIN}/nuget/flat/", "@type": "PackageBaseAddress/3.0.0"},
                 {"@id": f"{ORIGIN}/nuget/push", "@type": "PackagePublish/2.0.0"}]
    return {"/nuget/index.json": as_json({"version": "3.0.0", "resources": resources}),
            f"/nuget/flat/{name}/index.json": as_json({"versions": ["1.0.0"]}),
            f"/nuget/flat/{name}/1.0.0/{name}.1.0.0.nupkg": package}
