use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::mask::MASK;
use super::*;

/// Each is a line for a shell, with its secrets between `<` and `>`.
const SECRET: &[&str] = &[
    "app --password=<x1> --port 80",
    "app --password <x1> --db-pass <-x1> -password <x1>",
    "app '--password=<a b;c&d>'",
    "app --api-key <x1> --apiKey=<x1> --client-secret <x1> --access_token=<x1>",
    "java -Dapp.secret=<x1> -Djavax.net.ssl.keyStorePassword=<x1> -jar app.jar",
    "env PGPASSWORD=<x1> MYSQL_PWD=<x1> AWS_SECRET_ACCESS_KEY=<x/1> psql",
    "env 'PGPASSWORD=<a b>' psql",
    "docker run -e DB_PASSWORD=<x1> --env=API_TOKEN=<x1> -p 80:80 app",
    "redis-server --requirepass <x1> --masterauth <x1>",
    "redis-cli -a <x1> config set requirepass <x2>",
    "sudo /usr/bin/mysql -uroot -p<x1> shop",
    "mysql -e \"create user a identified by '<x1>'\"",
    "psql -c \"ALTER ROLE a PASSWORD '<x1>'\"",
    "sshpass -p <x1> ssh -p 22 host",
    "docker login -u me -p <x1>",
    "curl -u user:<x1> -sU proxy:<x1> --user=me:<x1> -ume:<x1> host",
    "curl -u <key:> host",
    "curl -H 'Authorization: Bearer <x1>' -H 'X-Api-Key: <x1>' -H 'Accept: text/html'",
    "curl '-HAuthorization:Basic <x1>' '--header=Cookie: <a=1; b=2>'",
    r#"curl -d '{"user": "me", "password": "<a b>","token":"<x1>"}'"#,
    "curl -d 'user=me&password=<x1>&next=home'",
    "app postgres://user:<x1>@host:5432/db redis://:<x1>@host --url=amqp://u:<a@b>@host",
    "app 'postgres://user:<a/b#c>@host/db' https://<0123456789abcdefghijk>@host/repo",
    "app 'https://host/a?token=<x1>&page=2&sig=<x1>#top'",
    "app 'user:<x1>@tcp(host:3306)/db'",
    "psql 'host=db password=<x1> dbname=shop'",
    "psql 'password=<x1> host=db'",
    "psql \"host=db password='<a b>' dbname=shop\"",
    "psql 'host=db password = <x1> dbname=shop'",
    "app 'Server=db;Password=<a b>;User Id=me' 'Uid=me;Pwd={<a;b>};'",
    "mount -o user=me,password=<x1>,uid=5 //host/share /mnt",
    "sh -c 'PGPASSWORD=<x1> psql -h db; mysql -p<x1> && nc -p 80'",
    "bash -ec 'app --password \"<a b>\" | tee log'",
    "ssh host \"sh -c 'curl -H \\\"Authorization: Bearer <x1>\\\" host'\"",
    "env STRIPE_KEY=<x1> app --with-password=<x1> --use-token=<x1> -passin <pass:x1>",
    "java -Durl=jdbc:oracle:thin:scott/<x1>@host:1521/db",
    "app --token <é€> --password=<é€>",
];

const HARMLESS: &[&str] = &[
    "app -p 8080 -u root -a all --max-tokens 5 --max-token 50 --tokenizer bpe",
    "app --password-file /run/pw --password-file=/run/pw --token-ttl 60 --secret-name db",
    "app --no-password shop --password-stdin shop --password --verbose --auth=none",
    "app --key 2 --sort-key name --private-key id.pem --bypass cache --passes 30",
    "app --use-token shop jdbc:oracle:thin:@//host/db",
    "ffmpeg -pass 1 -i in.mp4",
    "env PWD=/home/me OLDPWD=/ PASSWORD_FILE=/run/pw app",
    "mysql -p shop -P3306",
    "docker run --name mysql -p3306:3306 --user 1000:1000 -v secret:/run app:1@sha256:ab",
    "curl -u me https://host:8080/@scope/name?mail=a@b 'http://[::1]:80/a@b'",
    "git clone ssh://git@host/repo git@host:repo",
    "grep password notes.txt",
    "sh -c 'mysql shop; mkdir -pv a'",
    "app 'postgres: me shop 10.0.0.1(5000) idle'",
];

fn words(line: &str) -> Vec<String> {
    shell::commands(line).remove(0).into_iter().map(|word| word.text).collect()
}

#[test]
fn secrets_are_masked_in_arguments_and_in_scripts() {
    let secret = regex::Regex::new("<[^>]*>").unwrap();
    for marked in SECRET.iter().chain(HARMLESS) {
        let (line, masked) = (marked.replace(['<', '>'], ""), secret.replace_all(marked, MASK));
        assert_eq!(mask_command(&words(&line)), words(&masked));
        assert_eq!(mask_command(&words(&masked)), words(&masked));
        assert_eq!(mask_command(&["sh".into(), "-c".into(), line])[2], masked);
    }
}

#[test]
fn a_process_title_is_masked() {
    let title = "worker: --password a&b;c --port 80 redis://u:x1@host (idle)";
    assert_eq!(mask_text(title), "worker: --password *** --port 80 redis://u:***@host (idle)");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 5000, ..ProptestConfig::default() })]

    #[test]
    fn no_command_line_leads_to_a_panic(
        words in prop::collection::vec(r#"(token|curl|mysql|-u|-p|-c|://|Bearer |[-=:@ '"\\{};&?é€\n/]){0,14}"#, 0..5)
    ) {
        prop_assert_eq!(mask_command(&words).len(), words.len());
    }
}
