//! No Pyroscope server is packaged, so a mock takes the requests and pprof reads their bodies.

use super::*;
use crate::support::{MockServer, PprofTop, Request, Running, have, source_path, tool, wait_until};

fn parameter(request: &Request, name: &str) -> String {
    let pairs = request.line.split([' ', '?', '&']).filter_map(|pair| pair.split_once('='));
    let value = pairs.into_iter().find(|&(key, _)| key == name).expect(&request.line).1;
    [("%7B", "{"), ("%7D", "}"), ("%3D", "="), ("%2C", ","), ("%20", " "), ("%26", "&")]
        .iter()
        .fold(value.to_owned(), |text, (code, letter)| text.replace(code, letter))
}

#[test]
fn each_allocation_is_pushed_once_with_labels_and_headers() {
    let Some(pprof) = tool("pprof") else { return };
    let dir = Scratch::new();
    let app = service(&dir);
    dir.write("headers", "\u{feff}X-Scope-OrgID: team a \r\n\r\nX-Token:t:1\r\n");
    for start in Start::BOTH {
        let server = MockServer::start(|_| Some((200, Vec::new())));
        let (mut running, trace) = (dir.record(&[&app]).start(start))
            .option("push", &server.url.replace("//", "//me:pw@"))
            .option("push-every", "1s")
            .option("push-label", "env=prod, owner=r & d")
            .option("push-header", "@headers")
            .spawn();
        running.line(1);
        wait_until("the first profile", || !server.requests().is_empty());
        running.ask("500");
        assert!(!running.finish().success().stderr.contains("push"));
        trace.wait_until_closed();

        let requests = server.requests();
        let bytes = |request: &Request, index| {
            let top = PprofTop::of(
                &pprof,
                &dir,
                &["-sample_index", index, &dir.write("body", &request.body)],
            );
            top.cumulative.get("add_entry").copied().unwrap_or(0)
        };
        assert_eq!(requests.iter().map(|it| bytes(it, "alloc_space")).sum::<u64>(), 1500 * ENTRY);
        assert_eq!(bytes(requests.last().unwrap(), "inuse_space"), 1500 * ENTRY);
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
        for request in &requests {
            assert!(request.line.starts_with("POST /ingest?"), "{}", request.line);
            assert_eq!(parameter(request, "name"), "line_service{env=prod,owner=r & d}");
            assert_eq!(parameter(request, "format"), "pprof");
            let [from, until] =
                ["from", "until"].map(|it| parameter(request, it).parse::<u64>().unwrap());
            assert!(from < until && until.abs_diff(now) < 600, "{}", request.line);
            let headers =
                ["authorization", "x-scope-orgid", "x-token"].map(|name| &request.headers[name]);
            assert_eq!(headers, ["Basic bWU6cHc=", "team a", "t:1"]);
        }
        assert_eq!(parameter(&requests[0], "until"), parameter(&requests[1], "from"));
    }
}

#[test]
fn a_busy_server_gets_the_same_profile_again() {
    let dir = Scratch::new();
    let server =
        MockServer::start(|earlier| Some((*[503, 429].get(earlier).unwrap_or(&200), Vec::new())));
    let recording = dir.record(&[&service(&dir)]).option("push", &server.url).flag("quiet");
    let (running, _) =
        recording.option("push-every", "1s").option("push-label", "service_name=shop").spawn();
    wait_until("two retries", || server.requests().len() >= 3);
    assert_eq!(running.finish().success().stderr, "");
    let requests = server.requests();
    assert_eq!(parameter(&requests[0], "name"), "shop{}");
    assert!(
        requests[1..3]
            .iter()
            .all(|it| (&it.line, &it.body) == (&requests[0].line, &requests[0].body))
    );
    assert_ne!(requests[3].line, requests[0].line);
}

#[test]
fn a_refusing_or_silent_server_costs_only_its_profiles() {
    let dir = Scratch::new();
    let app = service(&dir);
    for (status, cause) in [(Some(401), "status 401"), (None, "did not answer in time")] {
        let server = MockServer::start(move |_| Some((status?, Vec::new())));
        let recording =
            dir.record(&[&app]).option("push", &server.url.replace("//", "//me:secret@"));
        let (mut running, trace) = recording.option("push-every", "1s").spawn();
        wait_until("a profile", || !server.requests().is_empty());
        running.line(1);
        running.ask("500");
        wait_until("recording to go on", || trace.sums("allocations").of("add_entry") == 3000);
        let told = running.finish().success().stderr;
        assert!(told.contains(cause) && !told.contains("secret"), "{told}");
        assert!(trace.complete_report()["warnings"].to_string().contains(cause));
        let requests = server.requests();
        assert!(status.is_none() || requests[0].line != requests[1].line, "a refusal is final");
    }
}

#[test]
fn a_large_profile_keeps_its_totals_within_pyroscopes_limits() {
    let Some(pprof) = tool("pprof") else { return };
    let dir = Scratch::new();
    let app = dir.compile("programs/branches.c", &[]);
    // Too many samples; too many bytes; too deep as well.
    for depth in ["0", "200", "1100"] {
        let server = MockServer::start(|_| Some((200, Vec::new())));
        let recording = dir.record(&[&app, depth]).option("push", &server.url).flag("quiet");
        recording.option("push-every", "1h").option("max-depth", "2000").trace();
        let body = dir.write("body.gz", &server.requests()[0].body);
        let size = dir.run(&["sh", "-c", "gunzip <body.gz | wc -c"]).success().stdout;
        assert!(size.trim().parse::<usize>().unwrap() < 2_000_000, "{size}");
        // A sample's line is its values, a colon and its locations.
        let raw = dir.run(&[&pprof, "-raw", &body]).success().stdout;
        let samples = raw.split_once("Locations").unwrap().0.lines();
        let samples = samples.filter(|it| it.trim_start().starts_with(char::is_numeric));
        let depths = Vec::from_iter(samples.map(|it| it.split_whitespace().count() - 4));
        assert!((1000..=16_000).contains(&depths.len()), "{}", depths.len());
        assert!(depths.iter().all(|&depth| depth <= 1000));
        for index in ["inuse_space", "alloc_space"] {
            let top = PprofTop::of(&pprof, &dir, &["-sample_index", index, &body]);
            let sites = ["leaf", "large"].map(|name| top.cumulative[name]);
            assert_eq!((sites, top.total), ([3_276_800, 5 << 20], 3_276_800 + (5 << 20)));
            let [whole, summed] = ["descend", "[smaller stacks]"].map(|it| top.cumulative[it]);
            assert!(whole > 5 << 20 && whole + summed == top.total, "{}", top.text);
        }
    }
}

#[test]
fn a_refusal_is_told_in_the_servers_words() {
    let dir = Scratch::new();
    let long = format!("bad\x1b[2J\nlogin hunter2 t0ken {}", "x".repeat(100_000));
    let json = r#"{"code":"invalid_argument","message":"profile has 31 label names"}"#.to_owned();
    for (body, words) in [(long, "bad?[2J login *** *** xxx"), (json, "profile has 31 label names")]
    {
        let server = MockServer::start(move |_| Some((422, body.clone().into())));
        let url = server.url.replace("//", "//me:hunter2@");
        let recording = dir.record(&["true"]).option("push", &url).flag("quiet");
        let (finished, trace) = recording.option("push-header", "X-Key: Bearer t0ken").finish();
        let expected = format!("status 422: {words}");
        for told in [finished.success().stderr, trace.report(&[])["warnings"].to_string()] {
            assert!(told.contains(&expected) && told.len() < 1500, "{told}");
        }
    }
}

#[test]
fn https_needs_a_certificate_that_the_system_trusts() {
    if !have("openssl") || !have("python3") {
        return;
    }
    let dir = Scratch::new();
    let request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=mock \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout key -out cert";
    dir.run(&Vec::from_iter(request.split_whitespace())).success();
    let script = source_path("fleet/https_server.py");
    let server = Running::spawn(&mut dir.command(&["python3", &script, "cert", "key"]));
    let url = format!("https://127.0.0.1:{}", server.line(1));
    let push = || dir.record(&["true"]).option("push", &url).flag("quiet");

    let told = push().finish().0.success().stderr;
    assert!(told.contains("certificate") && server.stdout().lines().count() == 1, "{told}");
    assert_eq!(push().env("SSL_CERT_FILE", "cert").finish().0.success().stderr, "");
    assert!(server.line(2).starts_with("POST /ingest?name=true"));
}
