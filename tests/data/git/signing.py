"""Signing inside a sandbox, with the real gpg and ssh-keygen outside it."""
import sys

from user import *

COMMIT = "git commit -q --allow-empty -m"


def check_signs():
    done = inside(f"""{COMMIT} signed; git tag -fs -m release v1 >/dev/null; git verify-commit HEAD; git verify-tag v1
        git log -1 --format=%G?""")
    assert done.stdout == "G\n" and signature() == "G"
    host("git verify-tag v1")
    assert "signs commits and tags as Test <test@example.test>" in done.stderr and "refused" not in done.stderr


def check_signs_nothing_else(call):
    """`call` has the shim sign the file `data`."""
    count, head = len(events("git_sign")), host("git rev-parse HEAD").stdout
    assert "only what Test <test@example.test>" in refused(f"git -c user.email=boss@example.test {COMMIT[4:]} forged")
    assert "only the key that your git config names" in refused(f"git -c user.signingkey=/other {COMMIT[4:]} other")
    assert "only a commit or a tag" in refused(f"echo 'I owe you' > data; {call}")
    assert "at most 1 MiB" in refused(f"head -c 2000000 /dev/zero > data; {call}")
    assert host("git rev-parse HEAD").stdout == head and len(events("git_sign")) == count
    inside(f"git cat-file commit $(git rev-list --max-parents=0 HEAD) > data; {call}")
    assert len(events("git_sign")) == count + 1


def gpg():
    use_gpg()
    host("gpgconf --kill all")
    check_signs()
    assert [(each["kind"], each["subject"]) for each in events("git_sign")] == [("commit", "signed"), ("tag", "release")]
    assert "signed" in host("cordon audit show --last").stdout
    check_signs_nothing_else("$(git config gpg.openpgp.program) --status-fd=2 -bsau 'Test <test@example.test>' < data")
    inside("""! ls ~/.gnupg/private-keys-v1.d && ! gpg -bs < README && ! gpg-connect-agent --no-autostart -S \\
        ~/.gnupg/S.gpg-agent /bye""")
    forged = "$(git cat-file commit HEAD | sed s/^signed/changed/ | git hash-object -t commit -w --stdin)"
    assert inside(f"git log -1 --format=%G? {forged}").stdout == "B\n"
    inside(f"{COMMIT} theirs --author 'Other <other@example.test>'; git rebase -q --force-rebase HEAD~2")
    assert signature() == signature("HEAD~") == "G"


def ssh():
    use_ssh_key()
    sign_with_ssh()
    check_signs()
    check_signs_nothing_else("$(git config gpg.ssh.program) -Y sign -n git -f ~/.ssh/id_ed25519.pub data")
    inside(f"! cat ~/.ssh/id_ed25519 && ! SSH_AUTH_SOCK={OUTSIDE}/agent ssh-add -l")
    sign_with_ssh("key::" + (HOME / ".ssh/id_ed25519.pub").read_text().strip())
    check_signs()
    host("git config --global --unset user.signingkey; git config --global gpg.ssh.defaultKeyCommand 'ssh-add -L'")
    check_signs()
    # A test suite's own key needs no help.
    count = len(events("git_sign"))
    inside(f"""cd $TMPDIR; git init -q r; cd r; ssh-keygen -qt ed25519 -N '' -f key; git config user.signingkey $PWD/key
        git -c user.email=suite@example.test {COMMIT[4:]} own; git cat-file commit HEAD | grep -q 'SSH SIGNATURE'""")
    assert len(events("git_sign")) == count
    sign_with_ssh()
    host("ssh-add -qD")
    assert "if the key is locked" in refused(f"{COMMIT} locked")


def x509():
    host("""mkdir -m 700 ~/.gnupg; cd ~/.gnupg; echo disable-crl-checks > gpgsm.conf
        printf 'Key-Type: RSA\\nKey-Length: 2048\\nKey-Usage: sign, cert\\nSerial: random\\nName-DN: CN=Test\\n' > wanted
        printf 'Name-Email: test@example.test\\n%%no-protection\\n' >> wanted
        echo | gpgsm --batch --pinentry-mode loopback --passphrase-fd 0 -a --generate-key wanted | gpgsm -q --import
        echo $(gpgsm -K --with-colons | grep -m1 ^fpr | cut -d: -f10) S relax > trustlist.txt; gpgconf --kill all
        git config --global gpg.format x509; git config --global user.signingkey test@example.test
        git config --global commit.gpgsign true""")
    atexit.register(subprocess.run, ["gpgconf", "--kill", "all"])
    check_signs()


def choices():
    use_ssh_key()
    sign_with_ssh()
    assert "commits are not signed" in inside(f"{COMMIT} plain", profile(git={"sign": False})).stderr
    assert signature() == "N"
    assert "git.sign is false" in refused(f"{COMMIT} asked -S", profile(git={"sign": False}))
    assert "set git.sign" in refused(f"{COMMIT} default", [])
    inside(f"{COMMIT} wide; git verify-commit HEAD", [*CLAUDE, "--allow", str(HOME)])
    inside("cordon wrap -- git status")
    inside(f"{COMMIT} brokered; git verify-commit HEAD", ["-p", "git-ssh"])
    assert signature() == "G"
    # Another program, as 1Password's is. Only the user's own config may name one.
    wrapper = f"printf '#!/bin/sh\\necho ran >> {OUTSIDE}/ran\\nexec ssh-keygen \"$@\"\\n' > $0; chmod +x $0"
    for place in (OUTSIDE / "signer", "signer"):
        run(["sh", "-c", wrapper, str(place)])
    host(f"git config gpg.ssh.program {OUTSIDE}/signer")
    assert "is not run on the host" in inside(f"{COMMIT} local").stderr
    host("git config --unset gpg.ssh.program; git config --global gpg.ssh.program $PWD/signer")
    refused(f"{COMMIT} writable")
    assert not (OUTSIDE / "ran").exists()
    host(f"""git config --global --unset gpg.ssh.program; git config -f ~/.gitconfig-work gpg.ssh.program {OUTSIDE}/signer
        git config --global includeIf.gitdir:$PWD/.path .gitconfig-work""")
    inside(f"{COMMIT} wrapped")
    assert (OUTSIDE / "ran").read_text() == "ran\n" and signature() == "G"


def identity():
    use_ssh_key()
    sign_with_ssh()
    assert "only what Test" in refused(f"git config user.email boss@example.test; {COMMIT} forged")
    assert "only what Test" in refused(f"{COMMIT} later")
    host("cordon review --accept")
    assert "as Test <boss@example.test>" in inside(f"{COMMIT} accepted").stderr


globals()[sys.argv[1]]()
