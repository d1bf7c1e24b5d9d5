//! A pointer that borrows, looks back or is left over takes nothing from the true holder.

use itertools::Itertools;

use crate::graphs::snapshot;
use crate::holder_shares::{WIPE, largest_site, record};
use crate::support::{Scratch, assert_has};

const PACKETS: &str = "struct packet { struct packet *next; char *bits; };
    struct queue { struct packet *START, *END; };
    struct link { struct queue *queue; };
    struct { struct packet *sent; struct link *link; } g_net;
    static void fill(int gone) {
        g_net.link = calloc(1, sizeof *g_net.link);
        struct queue *queue = g_net.link->queue = calloc(1, sizeof *queue);
        struct packet **end = &queue->START;
        for (int i = 0; i < 201; i++, end = &(*end)->next) {
            *end = calloc(1, sizeof **end);
            (*end)->bits = calloc(1, 1000);
            if (HAS_END) queue->END = *end;
        }
        for (end = &queue->START; gone > 0; gone--) end = &(*end)->next;
        g_net.sent = *end;
        *end = g_net.sent->next;
    }
    int main(int count, char **words) { fill(GONE); wipe(); }";

#[test]
fn a_packet_that_has_left_its_queue_holds_none_of_the_others() {
    for (start, has_end, gone) in [("head", 0, 0), ("oldest", 1, 0), ("oldest", 0, 20)] {
        let macros =
            format!("#define START {start}\n#define HAS_END {has_end}\n#define GONE {gone}");
        let (summary, _) = record(&Scratch::new(), "app.c", &format!("{macros}\n{PACKETS}"), &[]);
        let path = format!("link.queue -> queue.{start} -> packet.next (x199) -> packet.bits");
        assert_has(&summary, &[&format!("HELD BY #4 99%: g_net.link -> {path}")]);
    }
}

#[test]
fn a_cursor_that_is_called_first_takes_no_list_from_its_head() {
    let text = "struct event { struct event *next; char text[1000]; } *g_events, *g_first_unsent;
        static void fill(void) {
            struct event **end = &g_events;
            for (int i = 0; i < 200; i++, end = &(*end)->next) {
                *end = calloc(1, sizeof **end);
                if (i == 5) g_first_unsent = *end;
            }
        }
        int main(void) { fill(); wipe(); }";
    let (summary, _) = record(&Scratch::new(), "app.c", text, &[]);
    assert_has(&summary, &["g_events -> event.next"]);
    assert!(!summary.contains("g_first_unsent ->"), "{summary}");
}

#[test]
fn a_static_table_without_a_symbol_is_one_holder() {
    let text = "#include <stdlib.h>
        void *volatile g_table[3000];
        int main(void) { for (int i = 0; i < 3000; i++) g_table[i] = malloc(100); }";
    let dir = Scratch::new();
    let app = dir.compile_text("app.c", text, &["-s"]);
    let found = dir.record(&[&app]).flag("graph").trace().json("retainers", &[]);
    assert_eq!(found["holders"][0]["retained_bytes"], 300_000, "{found:#}");
}

#[test]
fn a_pointer_to_one_slot_of_a_pool_does_not_hold_the_others() {
    for flag in ["-g", "-g0"] {
        let dir = Scratch::new();
        let app = dir.compile("programs/slab_pool.c", &[flag, "-O0"]);
        let found = dir.record(&[&app]).flag("graph").trace().json("retainers", &[]);
        let (holder, texts) = (&found["holders"][0], &found["holders"][0]["paths"][0]);
        assert!(holder["name"].as_str().unwrap().starts_with("g_table"), "{found:#}");
        assert!(texts["path"].as_str().unwrap().starts_with("g_table "), "{found:#}");
        assert!(texts["live_count"].as_u64() > Some(2800), "{found:#}");
    }
}

#[test]
fn back_pointers_add_no_hop_and_the_hop_that_all_paths_take_frees_the_blocks() {
    let text = "struct scope { struct scope *parent; char *text; };
        struct file { struct job *maker; };
        struct job { struct scope *scope; struct file *output; long id; };
        struct key { char *view; struct file *file; };
        struct { struct key *keys[400]; struct job *jobs[400]; } g_build;
        static void fill(void) {
            struct scope *outer = calloc(1, sizeof *outer);
            for (int i = 0; i < 400; i++) {
                struct job *job = g_build.jobs[i] = calloc(1, sizeof *job);
                job->scope = calloc(1, sizeof *job->scope);
                job->scope->parent = outer;
                job->scope->text = calloc(1, 2000);
                job->output = calloc(1, sizeof *job->output);
                job->output->maker = job;
                struct key *key = g_build.keys[i] = calloc(1, sizeof *key);
                *key = (struct key){(char *)job->output + 4, job->output};
            }
        }
        int main(void) { fill(); wipe(); }";
    let dir = Scratch::new();
    let (summary, trace) = record(&dir, "app.c", text, &[]);
    let first = "g_build.jobs[] -> job.scope -> scope.text; dropping job.scope frees 100%";
    assert_has(&summary, &[first]);
    assert!(!summary.contains("frees 0%"), "{summary}");
    let all = trace.read("retainers", &[&largest_site(&trace)]).success().stdout;
    assert_has(&all, &["dropping job.scope frees 781 KiB (100%)", "other paths lead there too"]);
    assert!(!all.contains("key.view") && !all.contains("scope.parent"), "{all}");
}

#[test]
fn what_is_forgotten_or_left_to_a_borrower_at_the_exit_has_its_earlier_holder() {
    let text = "#include <stdio.h>
        char **g_owner, **g_timers, *g_settings;
        static void fill(void) {
            g_settings = calloc(1, 10000);
            g_owner = calloc(200, sizeof *g_owner);
            for (int i = 0; i < 200; i++) g_owner[i] = calloc(1, 5000);
        }
        static void take_down(void) {
            if (IS_BORROWED) g_timers = g_owner, free(g_settings);
            g_owner = 0;
        }
        int main(void) {
            fill();
            puts(\"full\");
            fflush(stdout);
            getchar();
            take_down();
            wipe();
        }";
    for (flag, last) in
        [("-DIS_BORROWED=0", "nothing, it is leaked"), ("-DIS_BORROWED=1", "g_timers")]
    {
        let dir = Scratch::new();
        let app = dir.compile_text(
            "app.c",
            &format!("#include <stdlib.h>\n{WIPE}\n{text}"),
            &[flag, "-O0"],
        );
        let (program, trace) = dir.record(&[&app]).flag("graph").spawn();
        program.line(1);
        snapshot(&dir, &program.pid().to_string(), &trace);
        let summary = program.finish().success().stderr.split_whitespace().join(" ");
        let held = summary.split_once("HELD BY #3 g_owner -> [] (at ").expect(&summary).1;
        assert_has(held, &[&format!(") #3 {last}")]);
        assert_has(&trace.read("show", &["main"]).success().stdout, &["g_owner -> []", last]);
    }
}

#[test]
fn a_collectors_list_of_all_objects_does_not_own_what_a_table_on_it_holds() {
    let text = "struct text { void *next; char bytes[1000]; };
        struct table { void *next; struct text **members; };
        struct { void *all; struct table *cache; } g_vm;
        static struct text *add_text(void) {
            struct text *text = calloc(1, sizeof *text);
            text->next = g_vm.all;
            return g_vm.all = text;
        }
        static void fill(void) {
            for (int i = 0; i < 10; i++) add_text();
            struct table *cache = calloc(1, sizeof *cache);
            *cache = (struct table){g_vm.all, calloc(200, sizeof *cache->members)};
            g_vm.all = g_vm.cache = cache;
            for (int i = 0; i < 200; i++) cache->members[i] = add_text();
        }
        int main(void) { fill(); wipe(); }";
    let (summary, _) = record(&Scratch::new(), "app.c", text, &[]);
    assert_has(&summary, &["g_vm.cache -> table.members -> [];", "also listed by g_vm.all"]);
}

#[test]
fn a_union_is_the_member_that_fits_and_an_object_is_more_than_its_header() {
    let text = "struct header { struct header *next; };
        struct table { struct header *next; char *rows; long count; };
        struct leaf { char *text; long a, b, c, d; };
        struct pair { long a, b; };
        struct { union { struct pair *pair; struct leaf *leaf; } node;
            union { struct header *object; void *other; } value; } g_state;
        static struct header *make(size_t size) {
            struct header *made = calloc(1, size);
            return made;
        }
        static struct table *make_table(void) {
            struct table *table = (struct table *)make(sizeof *table);
            return table;
        }
        int main(void) {
            g_state.node.leaf = calloc(1, sizeof(struct leaf));
            g_state.node.leaf->text = calloc(1, 50000);
            g_state.value.object = (struct header *)make_table();
            ((struct table *)g_state.value.object)->rows = calloc(1, 90000);
        }";
    let (summary, _) = record(&Scratch::new(), "app.c", text, &[]);
    let paths = ["g_state.value.object|other -> table.rows", "g_state.node.leaf -> leaf.text"];
    assert_has(&summary, &paths);
}
