//! Blocks whose size or first bytes suggest a type that they don't have.

use super::{Seen, attach, record};
use crate::support::Scratch;

#[test]
fn an_older_record_is_not_taken_for_the_link_that_it_begins_with() {
    let text = "#include <stdio.h>
        #include <stdlib.h>
        struct link { struct link *next, *previous; };
        struct request { struct link link; long id; char *body; };
        struct link *g_requests;
        // Nothing tells these two apart.
        struct chain { struct chain *next; } *g_packets;
        struct inbound { struct chain link; void *from; };
        struct outbound { struct chain link; void *to; } g_last_sent;
        int main(void) {
            for (int i = 0; i < 100; i++) {
                struct request *request = calloc(1, sizeof *request);
                request->body = i % 2 ? calloc(1, 2000) : NULL;
                request->link.next = g_requests;
                g_requests = &request->link;
                struct inbound *packet = calloc(1, sizeof *packet);
                packet->from = calloc(1, 3000);
                packet->link.next = g_packets;
                g_packets = &packet->link;
            }
            puts(\"ready\");
            fflush(stdout);
            getchar();
        }";
    let dir = Scratch::new();
    let seen = Seen::of(&attach(&dir, &dir.compile_text("app.c", text, &["-O0"])));
    seen.assert(&[("request", 100), ("link", 0)], &["request.body"]);
    assert_eq!(seen.doubtful, 0);
}

#[test]
fn a_variable_of_the_same_size_gives_no_type_unless_more_speaks_for_it() {
    let text = "#include <stdlib.h>
        struct conn { char *name; void *user; long flags; } g_conns[50];
        struct session { char *token; long a, b; };
        struct job { char *title; long a, b, c; };
        void *g_jobs[50];
        static void login(int i) {
            struct conn *conn = &g_conns[i];
            conn->user = calloc(1, sizeof(struct session));
            ((struct session *)conn->user)->token = calloc(1, 1000);
        }
        static struct job *new_job(void) {
            struct job *job;
            job = calloc(1, sizeof *job);
            job->title = calloc(1, 100);
            return job;
        }
        int main(void) {
            for (int i = 0; i < 50; i++) login(i), g_jobs[i] = new_job();
        }";
    let dir = Scratch::new();
    let (_, seen) = record(&dir, &dir.compile_text("app.c", text, &["-O0"]));
    seen.assert(&[("conn", 0), ("job", 50)], &["job.title"]);
}

#[test]
fn an_arena_that_begins_with_a_string_holds_firmly_and_a_name_does_not() {
    let text = "#include <stdlib.h>
        #include <string.h>
        struct chunk { struct chunk *next; char data[]; } *g_chunk;
        struct fixed { long used; char data[8192]; } *g_fixed;
        struct user { long id; char name[64]; } *g_user;
        char *g_plain, *g_long;
        static void fill(char *room, int from, int count) {
            for (int i = 0; i < count; i++) ((void **)room)[from + i] = calloc(1, 100);
            strcpy(room, \"config\");
        }
        int main(void) {
            fill((g_chunk = calloc(1, 8192))->data, 1, 1022);
            fill((g_fixed = calloc(1, sizeof *g_fixed))->data, 2, 100);
            fill(g_plain = calloc(1, 8192), 2, 100);
            fill((g_user = calloc(1, sizeof *g_user))->name, 4, 2);
            fill(g_long = calloc(1, 2000), 249, 1);
            memset(g_long, 'x', 1980);
        }";
    let dir = Scratch::new();
    let (_, seen) = record(&dir, &dir.compile_text("app.c", text, &["-O0"]));
    seen.assert(&[("chunk", 1), ("fixed", 1), ("user", 1)], &[]);
    assert_eq!(seen.doubtful, 2 + 1);
}
