// A statement that is never finalized. Link it with -lsqlite3.
// The one growing site is `lookup`, via sqlite3_prepare_v2.
#include <sqlite3.h>
#include <unistd.h>
sqlite3 *db;

__attribute__((noinline)) void lookup(int i)
{
    sqlite3_stmt *s;
    sqlite3_prepare_v2(db, "select a,b from t where a=?", -1, &s, 0);
    sqlite3_bind_int(s, 1, i);
    sqlite3_step(s);
}
int main(void) {
    sqlite3_open(":memory:", &db);
    sqlite3_exec(db, "create table t(a,b)", 0, 0, 0);
    for (int i = 0; i < 2000; i++) { lookup(i); usleep(500); }
}
