//! Each holder gets its true share, whatever it is called and whoever else holds its blocks.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::{Scratch, Trace, assert_has, list};

pub const WIPE: &str = "static void wipe(void) {
    volatile char stack[4096];
    for (int i = 0; i < 4096; i++) stack[i] = 0;
}";

/// The summary and the trace.
pub fn record(dir: &Scratch, name: &str, text: &str, flags: &[&str]) -> (String, Trace) {
    let text = format!("#include <stdlib.h>\n{WIPE}\n{text}\n");
    let app = dir.compile_text(name, &text, &[&["-O0"], flags].concat());
    let (finished, trace) = dir.record(&[&app]).flag("graph").finish();
    (finished.success().stderr.split_whitespace().join(" "), trace)
}

pub fn largest_site(trace: &Trace) -> String {
    trace.json("retainers", &[])["holders"][0]["paths"][0]["sites"][0].to_string()
}

fn pick(rows: &Value, keys: &[&str]) -> Value {
    list(rows).iter().map(|row| Value::from_iter(keys.iter().map(|&it| row[it].clone()))).collect()
}

#[test]
fn popped_elements_are_not_in_the_share_of_their_vector() {
    let text = "#include <vector>
        struct Job { char data[1000]; };
        std::vector<Job *> &g_jobs = *new std::vector<Job *>;
        int main() {
            g_jobs.reserve(1000);
            for (int i = 0; i < 1000; i++)
                g_jobs.push_back(new Job());
            for (int i = 0; i < 400; i++) g_jobs.pop_back();
            wipe();
        }";
    let dir = Scratch::new();
    let (summary, trace) = record(&dir, "app.cpp", text, &[]);
    assert_has(&summary, &["60%: g_jobs"]);
    assert_has(
        &trace.read("show", &[&largest_site(&trace)]).success().stdout,
        &["40%: g_jobs", "(doubtful)"],
    );
}

#[test]
fn a_shortened_path_stays_doubtful() {
    let levels = (0..9).rev().map(|n| {
        let next = n + 1;
        format!(
            "struct ConnectionLevel{n} {{ ConnectionLevel{next} *next_stage_state; }};
            ConnectionLevel{n} *make_connection_stage{n}() {{
                return new ConnectionLevel{n}{{make_connection_stage{next}()}};
            }}\n"
        )
    });
    let text = format!(
        "#include <vector>
        struct ConnectionLevel9 {{ char data[100000]; }};
        ConnectionLevel9 *make_connection_stage9() {{ return new ConnectionLevel9(); }}
        {}
        struct App {{ std::vector<ConnectionLevel0 *> open; }} *g_app;
        void serve() {{
            g_app = new App;
            g_app->open.reserve(20);
            for (int i = 0; i < 20; i++) g_app->open.push_back(make_connection_stage0());
            g_app->open.clear();
        }}
        int main() {{ serve(); wipe(); }}",
        String::from_iter(levels)
    );
    let (summary, _) = record(&Scratch::new(), "app.cpp", &text, &[]);
    assert_has(&summary, &["g_app -> … (doubtful) -> "]);
}

#[test]
fn each_root_that_shares_blocks_is_one_owner_and_so_is_a_local_container() {
    let text = "#include <memory>
        #include <vector>
        struct Doc { char data[984]; };
        typedef std::vector<std::shared_ptr<Doc>> Docs;
        Docs &g_cache = *new Docs, &g_recent = *new Docs;
        int main() {
            Docs history;
            for (int i = 0; i < 1000; i++) {
                auto doc = std::make_shared<Doc>();
                g_cache.push_back(doc);
                if (i < 300) g_recent.push_back(doc);
                if (i >= 500) history.push_back(doc);
            }
            exit(0);
        }";
    let dir = Scratch::new();
    let (summary, trace) = record(&dir, "app.cpp", text, &[]);
    let site = largest_site(&trace);
    assert_has(&summary, &[&format!("#{site} g_cache"), "50%: frame of main -> history"]);
    let owners = trace.json("retainers", &[&site])["owners"].take();
    let large = list(&owners).iter().filter(|it| it["live_count"].as_u64() > Some(3)).cloned();
    let figures = pick(&large.collect(), &["live_count", "freed_bytes"]);
    assert_eq!(figures, json!([[1000, 200_000], [500, 0], [300, 0]]), "{owners:#}");
    let text = trace.read("retainers", &[&site]).success().stdout;
    assert_has(&text, &["(100%) held by global g_cache\n", "(50%) held by stack frame of main"]);
}

#[test]
fn a_free_list_holds_its_members_and_its_name_changes_no_leak() {
    let text = "struct buffer { struct buffer *next; char *user; } *free_buffers;
        struct pool { char *spare[50]; };
        static void lose_pool(void) {
            struct pool *pool = calloc(1, sizeof *pool);
            for (int i = 0; i < 50; i++) pool->spare[i] = calloc(1, 1000);
        }
        int main(void) {
            char *user = calloc(1, 5000);
            struct buffer *last = 0;
            for (int i = 0; i < 1000; i++) {
                last = calloc(1, sizeof *last);
                *last = (struct buffer){free_buffers, user};
                free_buffers = last;
            }
            lose_pool();
            wipe();
            exit(0);
        }";
    let dir = Scratch::new();
    let (_, trace) = record(&dir, "app.c", text, &[]);
    let holders = pick(&trace.json("retainers", &[])["holders"], &["name", "retained_bytes"]);
    assert_eq!(holders, json!([["free_buffers", 16_000], ["main", 5000]]));
    let leaks = dir.heaptrace(&["leaks", &trace.path, "--json"]).stdout;
    let leaks: Value = serde_json::from_str(&leaks).unwrap();
    assert_eq!(pick(&leaks["groups"], &["direct_count", "indirect_count"]), json!([[1, 50]]));
}

#[test]
fn the_last_of_hundreds_of_types_on_a_path_retain_what_follows_them() {
    let types = (0..300).map(|n| format!("struct t{n} {{ struct t{} *next; }};\n", n + 1));
    let calls = (0..300).map(|n| format!("end = *end = calloc(1, sizeof(struct t{n}));\n"));
    let text = format!(
        "{} struct t0 *g_first; int main(void) {{ void **end = (void **)&g_first;\n{} }}",
        String::from_iter(types),
        String::from_iter(calls)
    );
    let dir = Scratch::new();
    let (_, trace) = record(&dir, "app.c", &text, &[]);
    let types = trace.json("report", &["--by", "type"])["types"].take();
    let expected = Value::from_iter((1..=300).rev().map(|n| [n * 8]));
    assert_eq!(pick(&types, &["retained_bytes"]), expected);
}

#[test]
fn statics_of_one_name_are_two_holders_in_all_workers() {
    let dir = Scratch::new();
    let other = "#include <stdlib.h>
        static void *cache;
        void fill(void) { cache = calloc(1, 3000); }\n";
    let text = "#include <sys/wait.h>
        #include <unistd.h>
        static void *cache;
        void fill(void);
        int main(void) {
            if (fork()) wait(0);
            cache = calloc(1, 5000);
            fill();
        }";
    let (_, trace) = record(&dir, "app.c", text, &[&dir.write("other.c", other)]);
    let holders = pick(&trace.json("retainers", &[])["holders"], &["name", "retained_bytes"]);
    assert_eq!(holders, json!([["cache", 10_000], ["cache", 6000]]));
}

#[test]
fn a_path_names_the_local_and_not_a_copy_of_it_in_the_frame() {
    let text = "#include <alloca.h>
        struct table { char *rows; };
        int main(void) {
            struct table *filter = calloc(1, sizeof *filter);
            filter->rows = calloc(1, 50000);
            *(void *volatile *)alloca(16) = filter;
            exit(0);
        }";
    let (summary, _) = record(&Scratch::new(), "app.c", text, &[]);
    assert_has(&summary, &["frame of main -> filter -> table.rows"]);
}
