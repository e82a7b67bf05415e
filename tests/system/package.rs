//! The Debian package, built from the binary under test and unpacked outside the checkout.

use std::process::Command;

use crate::page::Page;
use crate::support::{Finished, Sandbox};

fn shell(sandbox: &Sandbox, script: &str) -> Finished {
    let mut shell = Command::new("bash");
    shell.args(["-ec", script]).current_dir(sandbox.path("")).env("TMPDIR", sandbox.path("tmp"));
    shell.env("CHECKOUT", env!("CARGO_MANIFEST_DIR")).env("BINARY", env!("CARGO_BIN_EXE_isotach"));
    sandbox.start_command(shell).wait().expect_code(0)
}

#[test]
fn the_package_holds_a_whole_manual_sound_units_and_a_binary_that_needs_no_checkout() {
    let sandbox = Sandbox::new();
    shell(
        &sandbox,
        r#"DPKG_DEB_COMPRESSOR_TYPE=none "$CHECKOUT/packaging/deb" --binary "$BINARY" --output ."#,
    );
    shell(&sandbox, "dpkg-deb --field isotach_*.deb Depends").expect_stdout("libc6");
    shell(&sandbox, "dpkg-deb --extract isotach_*.deb root");
    for file in [
        "man/man1/isotach-submit.1.gz",
        "bash-completion/completions/isotach",
        "isotach/workflow.schema.json",
    ] {
        assert!(sandbox.path("root/usr/share").join(file).exists(), "{file} is missing");
    }

    for page in Page::all() {
        let packed = sandbox.path("root/usr/share/doc/isotach").join(&page.path);
        assert!(packed.exists(), "{} is missing", page.path.display());
        for link in page.links() {
            let target = packed.with_file_name(link.split('#').next().unwrap());
            assert!(target.exists(), "{}: {link} leads out of the package", page.path.display());
        }
    }

    let verify = r#"sed "s|^ExecStart=|&$PWD/root/usr/bin/|" -i root/usr/lib/systemd/system/*
        systemd-analyze verify --man=no root/usr/lib/systemd/system/*"#;
    // Before version 254, systemd passes over this key.
    let faults = shell(&sandbox, verify).stderr;
    assert!(
        faults.lines().all(|line| !line.contains("isotach") || line.contains("DelegateSubgroup")),
        "{faults}"
    );

    // The mount hides the checkout from the demo alone.
    let demo = r#"unshare --mount sh -ec 'mount -t tmpfs none "$CHECKOUT"; exec root/usr/bin/isotach demo'"#;
    shell(&sandbox, demo).expect_stdout("DEADLINE MET.");
}
