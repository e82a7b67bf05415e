//! Inputs with a `url`, against a real nginx.

use std::fs;

use rustix::process::Signal;

use crate::servers::{Server, answers, expect_shown, grib, isotach, publish_file, shell};
use crate::support::{Background, Sandbox, wait_until};

fn start_cycle(sandbox: &Sandbox, keys: &str) -> Background {
    let tasks = "tasks: {take: {needs: gfs, run: cat in/gfs.grib2 >> taken}}";
    sandbox.write(
        "w.yaml",
        format!("name: w\ninputs: {{gfs: {{file: in/gfs.grib2, poll: 0.1s, {keys}}}}}\n{tasks}"),
    );
    isotach(sandbox, &["run", "w.yaml", "--cycle", "2026010100", "--state", "state"])
}

#[test]
fn the_right_file_comes_once_through_404_429_and_a_redirect_to_a_page() {
    let sandbox = Sandbox::new();
    let (nginx, data) = (Server::nginx(&sandbox), grib(&sandbox, 6));
    let run = start_cycle(&sandbox, &format!("url: 'https://127.0.0.1:{}/f006'", nginx.secure));
    expect_shown(&sandbox, "is not there yet (404)");
    sandbox.write("www/busy", "");
    expect_shown(&sandbox, "asks for a pause of 1s");
    fs::rename(sandbox.path("www/busy"), sandbox.path("www/limited")).unwrap();
    expect_shown(&sandbox, "redirects to a page");
    publish_file(&sandbox, "f006", &data[..data.len() - 1]);
    fs::remove_file(sandbox.path("www/limited")).unwrap();
    expect_shown(&sandbox, "cut short inside GRIB message 1");
    wait_until("it asks only whether the file has changed", || answers(&sandbox, "304 /f006") > 0);
    assert!(!sandbox.path("in/gfs.grib2").exists());

    publish_file(&sandbox, "f006", &data);
    run.wait().expect_code(0);
    assert_eq!(fs::read(sandbox.path("taken")).unwrap(), data);
    assert_eq!(answers(&sandbox, "200 /f006"), 2);
}

#[test]
fn a_download_carries_on_where_a_dying_server_left_it() {
    let sandbox = Sandbox::new();
    let (mut nginx, message) = (Server::nginx(&sandbox), grib(&sandbox, 6));
    let data = message.repeat(3_000_000 / message.len());
    publish_file(&sandbox, "slow/f006", &data);
    let run = start_cycle(&sandbox, &format!("url: 'http://127.0.0.1:{}/slow/f006'", nginx.plain));
    wait_until("the download has begun", || sandbox.path("in").exists());
    nginx.stop(Signal::KILL);
    expect_shown(&sandbox, "cannot be reached");
    shell(&sandbox, "sed -i 's/limit_rate 20k;//' nginx.conf");
    nginx.start(&sandbox);

    run.wait().expect_code(0);
    assert!(fs::read(sandbox.path("taken")).unwrap() == data);
    assert_eq!(sandbox.read("access.log"), "206 /slow/f006\n");
}

#[test]
fn a_server_with_an_unknown_certificate_is_not_believed() {
    let sandbox = Sandbox::new();
    let nginx = Server::nginx(&sandbox);
    publish_file(&sandbox, "f006", &grib(&sandbox, 6));
    shell(&sandbox, "openssl req -x509 -newkey ed25519 -nodes -keyout other.key -out ca.pem -subj /CN=other");
    let run = start_cycle(&sandbox, &format!("url: 'https://127.0.0.1:{}/f006', cutoff: 1h", nginx.secure));
    let run = run.wait().expect_code(1);
    run.expect_output("invalid peer certificate");
}

#[test]
fn the_wrf_suite_fetches_and_decodes_its_boundaries_with_one_line_changed() {
    let sandbox = Sandbox::new();
    let nginx = Server::nginx(&sandbox);
    sandbox.copy_suite("wrf", &["-r", "wrf.yaml", "bin", "namelists"], "wrf");
    let (suite, local) = (sandbox.read("wrf/wrf.yaml"), format!("http://127.0.0.1:{}", nginx.plain));
    let server = "https://noaa-gfs-bdp-pds.s3.amazonaws.com";
    assert_eq!((suite.matches(server).count(), suite.matches("://").count()), (1, 1));
    sandbox.write("wrf/wrf.yaml", suite.replace(server, &local));
    // In place of WPS, ecCodes says which step ungrib was given. With no geogrid, the cycle goes no further.
    let wps = sandbox.path("wps");
    sandbox.write(
        "wrf/site.yaml",
        format!(
            "setup: PATH=$ISOTACH_WORKFLOW_DIR/bin:$PATH\nenv: {{WPS_DIR: {}, GEOG_DIR: none}}",
            wps.display()
        ),
    );
    shell(
        &sandbox,
        r#"mkdir wps; printf '#!/bin/sh\ngrib_get -p step GRIBFILE.AAA > FILE:$step && echo Successful completion' > wps/ungrib.exe; chmod +x wps/ungrib.exe"#,
    );
    let steps = [0, 3, 6, 9, 12];
    for step in steps {
        let name = format!("gfs.20260101/06/atmos/gfs.t06z.pgrb2.0p25.f{step:03}");
        publish_file(&sandbox, &name, &grib(&sandbox, step));
        publish_file(&sandbox, &format!("{name}.idx"), b"1:0");
    }

    isotach(&sandbox, &["run", "wrf/wrf.yaml", "--cycle", "2026010106", "--state", "state"])
        .wait()
        .expect_code(1);
    for step in steps {
        assert_eq!(sandbox.read(&format!("wrf/work/2026010106/FILE:{step}")).trim(), step.to_string());
    }
}

#[test]
fn netcdf_and_hdf5_files_are_whole_only_at_the_length_that_their_header_states() {
    let sandbox = Sandbox::new();
    let variables = r#"dimensions: t = UNLIMITED; x = 3; variables: double x(x); x:units = "m"; short a(t, x); float b(t);"#;
    sandbox.write(
        "a.cdl",
        format!("netcdf a {{ {variables} data: x = 1, 2, 3; a = 1, 2, 3, 4, 5, 6; b = 1, 2; }}"),
    );
    shell(
        &sandbox,
        "for k in nc3 nc6 nc5 nc4 nc7; do ncgen -k $k -o whole-$k a.cdl; head -c -1 whole-$k > short-$k; done",
    );
    let input = "{each: {end: [whole, short], k: [nc3, nc6, nc5, nc4, nc7]}, file: '{end}-{k}', settle: 0s, cutoff: 1h, on_cutoff: proceed}";
    sandbox.write(
        "w.yaml",
        format!("name: w\ninputs: {{in: {input}}}\ntasks: {{t: {{needs: in, run: 'true'}}}}"),
    );
    isotach(&sandbox, &["run", "w.yaml", "--cycle", "2026010100", "--state", "state"]).wait().expect_code(0);

    let list = isotach(&sandbox, &["inputs", "--json"]).wait().json();
    let inputs = list["inputs"].as_array().unwrap();
    assert_eq!(inputs.len(), 10);
    for input in inputs {
        let path = input["path"].as_str().unwrap();
        let stated = format!("shorter than the {} bytes", fs::metadata(path).unwrap().len() + 1);
        assert_eq!(
            input["reason"].as_str().map(|it| it.contains(&stated)),
            path.contains("short-").then_some(true),
            "{input}"
        );
    }
}
