//! `run --rotate` and `--push`.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use crate::harness::{Running, Scratch, assert_contains, eventually};
use crate::server::{SILENT, Server};

const RUN: &str = "pmcprof run -e page-faults:u -c 10 --rotate 100ms";

fn files(scratch: &Scratch) -> Vec<String> {
    scratch.try_sh("ls pmcprof.*Z.out").stdout.lines().map(Into::into).collect()
}

/// Has `ranks.c` touch its pages in each of this many profiles.
fn work_in_profiles(scratch: &Scratch, recording: &mut Running, count: usize) {
    eventually("the first profile", || !files(scratch).is_empty());
    for _ in 0..count {
        assert_eq!(recording.line(), "done");
        let newest = files(scratch).pop();
        eventually("a rotation", || files(scratch).pop() != newest);
        recording.send("");
    }
    assert_eq!(recording.line(), "done");
}

#[test]
fn rotated_profiles_are_whole_and_add_up_and_are_all_pushed() {
    let (scratch, server) = (Scratch::with("ranks"), Server::start(200));
    let push = format!("--push http://127.0.0.1:{}/base/ --label env='a b&c'", server.port);
    let mut recording = scratch.start(&format!(
        "env PMCPROF_PUSH_USER=u PMCPROF_PUSH_PASSWORD=secret {RUN} --keep 9999 {push} ./ranks 0 wait"
    ));
    work_in_profiles(&scratch, &mut recording, 4);
    assert_eq!(recording.finish(), Some(0));
    let report = scratch.json("pmcprof report --format json pmcprof.*Z.out");
    let touch = report["functions"].as_array().unwrap().iter().find(|function| function["name"] == "touch").unwrap();
    assert!(report["complete"] == true && (480..=520).contains(&touch["self_weight"].as_u64().unwrap()), "{report}");
    assert!(report["events"][0]["unsampled"].as_u64() < Some(40), "{report}");
    let named = files(&scratch)
        .into_iter()
        .filter(|file| scratch.sh(&format!("pmcprof report --format folded {file}")).stdout.contains("main;touch"));
    assert!(named.count() >= 4);

    let received = server.received();
    assert_eq!(received.iter().map(|upload| upload.pprof.totals[0]).sum::<u64>(), report["events"][0]["weight"]);
    for part in [
        "POST /base/ingest?format=pprof&name=ranks%7Benv%3Da%20b%26c%2Chost%3D",
        "&from=",
        "&until=",
        "authorization: Basic dTpzZWNyZXQ=",
    ] {
        assert_contains(&received[0].head, part);
    }
    assert!(received[0].pprof.types == ["page_faults_u"] && received[0].pprof.strings.contains(&"touch".into()));
}

#[test]
fn old_files_are_bounded_across_restarts_and_no_other_is_deleted() {
    let scratch = Scratch::after("pmcprof run -o pmcprof.%t.out true");
    let other = files(&scratch).remove(0);
    for _ in 0..2 {
        scratch.sh("pmcprof run --rotate 100ms --keep 3 sleep 0.8");
        assert_eq!((files(&scratch).len(), &files(&scratch)[0]), (4, &other));
    }
}

#[test]
fn waits_are_divided_between_profiles() {
    let scratch = Scratch::with("forbid");
    for launcher in ["", "./forbid perf"] {
        scratch.sh(&format!("rm -f pmcprof.*; {launcher} pmcprof run --wall --rotate 500ms sleep 1.7"));
        let report = scratch.json(&format!("pmcprof report --format json {}", files(&scratch)[1]));
        let [waited, elapsed] =
            [&report["waits"][0]["weight"], &report["elapsed_ns"]].map(|time| time.as_f64().unwrap());
        assert!(
            report["waits"][0]["kind"] == "sleep" && (0.7..1.2).contains(&(waited / elapsed)),
            "{launcher}: {report}"
        );
    }
}

#[test]
fn what_waited_for_the_server_arrives_when_it_is_back() {
    let (scratch, server) = (Scratch::with("ranks"), Server::start(503));
    let mut recording =
        scratch.start(&format!("{RUN} --keep 9999 --push http://localhost:{} ./ranks 0 wait", server.port));
    work_in_profiles(&scratch, &mut recording, 3);
    scratch.await_stderr("it answered 503");
    server.status.store(200, SeqCst);
    scratch.await_stderr("works again; dropped 0");
    assert_eq!(recording.finish(), Some(0));
    let weight = &scratch.json("pmcprof report --format json pmcprof.*Z.out")["events"][0]["weight"];
    assert_eq!(server.received().iter().map(|upload| upload.pprof.totals[0]).sum::<u64>(), *weight);
}

#[test]
fn a_silent_server_holds_up_no_profile_and_the_loss_is_told() {
    let (scratch, server) = (Scratch::with("ranks"), Server::start(SILENT));
    let mut recording = scratch.start(&format!("{RUN} -q --push http://127.0.0.1:{} ./ranks 0 wait", server.port));
    let started = Instant::now();
    work_in_profiles(&scratch, &mut recording, 3);
    assert!(started.elapsed() < Duration::from_secs(15));
    assert_eq!(recording.finish(), Some(0));
    assert_contains(&scratch.read("stderr"), "pushed 0 profiles to http://127.0.0.1:");
    assert_contains(&scratch.read("stderr"), ", and dropped ");
}

#[test]
fn credentials_are_in_no_message_and_no_profile() {
    let (scratch, server) = (Scratch::with("ranks"), Server::start(422));
    let run = |flags: String| {
        scratch.try_sh(&format!("PMCPROF_PUSH_TOKEN=t0p-secret pmcprof run -e page-faults:u -c 1 {flags} ./ranks 0"))
    };
    let refused = run(format!("--push http://127.0.0.1:{}", server.port));
    assert_contains(&refused.stderr, "dropped 1");
    assert_contains(&refused.stderr, "Bearer …");
    let in_address = run(format!("--push http://me:t0p-secret@127.0.0.1:{}", server.port));
    assert_contains(&in_address.stderr, "set PMCPROF_PUSH_USER");
    let stored = scratch.sh("pmcprof report --format json").stdout;
    assert!([refused.stderr, in_address.stderr, stored].iter().all(|text| !text.contains("t0p")));
    for (flags, advice) in
        [("--push localhost:1", "with http://"), ("--push http://localhost:1 --label a=b,c=d", "its own --label")]
    {
        assert_contains(&run(flags.into()).stderr, advice);
    }
}

#[test]
#[ignore = "needs Python and openssl"]
fn https_checks_the_servers_certificate() {
    let scratch = Scratch::with("ranks");
    scratch.sh("new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        $new -subj /CN=authority -keyout ca.key -out ca.pem
        $new -subj /CN=localhost -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \\
            -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE");
    let mut server = scratch.start("python3 $F/https_server.py");
    let run = format!("pmcprof run -e page-faults:u -c 1 --push https://localhost:{} ./ranks 0", server.line());
    assert_contains(&scratch.sh(&run).stderr, "certificate");
    assert_contains(
        &scratch.sh(&format!("SSL_CERT_FILE=ca.pem {run}")).stderr,
        "pushed 1 profile to https://localhost:",
    );
    assert_contains(&server.line(), "/ingest?format=pprof");
}
