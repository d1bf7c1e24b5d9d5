//! The ways in which async programs keep memory. Each kind of `Item` is held in one of them.
#![allow(dead_code)]
use std::collections::HashMap;
use std::future::{pending, Future};
use std::hint::black_box;
use std::pin::Pin;
use std::sync::{mpsc, Arc, Mutex};

struct Item<const KIND: usize>([u64; 40]);

fn item<const KIND: usize>() -> Box<Item<KIND>> {
    black_box(Box::new(Item([0; 40])))
}

trait Plugin: Send {
    fn run(&self) {}
}
#[repr(align(64))]
struct Aligned(Box<Item<5>>);
impl Plugin for Aligned {}

#[derive(Debug)]
struct Failure(Vec<u16>);
impl std::error::Error for Failure {}
impl std::fmt::Display for Failure {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}", self.0.len())
    }
}

enum Message {
    Empty,
    Upload(Box<Item<4>>),
}

struct Lost {
    by_name: HashMap<u32, Box<Item<8>>>,
}

#[derive(Default)]
struct Server {
    finished: Vec<tokio::task::JoinHandle<Box<Item<3>>>>,
    plugins: Vec<Arc<Mutex<dyn Plugin>>>,
    errors: Vec<anyhow::Error>,
    shared: Option<Arc<[Box<Item<7>>]>>,
    runnables: Vec<async_task::Runnable>,
    inboxes: Vec<mpsc::Receiver<Message>>,
    events: Option<tokio::sync::mpsc::UnboundedReceiver<Box<Item<6>>>>,
    /// What has been taken out of the channels.
    taken: Vec<Message>,
    seen: Vec<Box<Item<6>>>,
}

static SERVER: Mutex<Option<Server>> = Mutex::new(None);

async fn inner() {
    let upload = item::<0>();
    pending::<()>().await;
    black_box(upload);
}

async fn outer() {
    inner().await;
}

async fn boxed(argument: Box<Item<1>>) {
    pending::<()>().await;
    black_box(argument);
}

async fn on_smol(argument: Box<Item<9>>) {
    black_box(argument);
}

async fn fill(server: &mut Server) {
    for _ in 0..20 {
        tokio::spawn(outer());
        tokio::spawn(Box::pin(boxed(item())) as Pin<Box<dyn Future<Output = ()> + Send>>);
        let captured = item::<2>();
        tokio::spawn(async move {
            pending::<()>().await;
            black_box(captured);
        });
        server.finished.push(tokio::spawn(done()));
        server.plugins.push(Arc::new(Mutex::new(Aligned(item()))));
        server.errors.push(Failure(vec![1; 100]).into());
        let (runnable, task) = async_task::spawn(on_smol(item()), drop);
        task.detach();
        server.runnables.push(runnable);
    }
    while !server.finished.iter().all(|task| task.is_finished()) {
        tokio::task::yield_now().await;
    }
}

async fn done() -> Box<Item<3>> {
    item()
}

/// Ten of the twenty messages in each channel are read.
fn half_read(server: &mut Server) {
    let (unbounded, bounded) = (mpsc::channel(), mpsc::sync_channel(32));
    let (events, mut receiver) = tokio::sync::mpsc::unbounded_channel();
    for _ in 0..20 {
        unbounded.0.send(Message::Upload(item())).unwrap();
        bounded.0.send(Message::Upload(item())).unwrap();
        assert!(events.send(item()).is_ok());
    }
    for _ in 0..10 {
        server.taken.extend([unbounded.1.recv().unwrap(), bounded.1.recv().unwrap()]);
        server.seen.push(receiver.try_recv().unwrap());
    }
    (server.inboxes, server.events) = (vec![unbounded.1, bounded.1], Some(receiver));
}

#[inline(never)]
fn lose() {
    let mut lost = Box::new(Lost { by_name: HashMap::new() });
    lost.by_name.extend((0..20).map(|key| (key, item())));
    black_box(Box::into_raw(lost));
}

fn main() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let mut server = Server::default();
    lose();
    runtime.block_on(fill(&mut server));
    half_read(&mut server);
    server.shared = Some((0..20).map(|_| item()).collect());
    *black_box(&SERVER).lock().unwrap() = Some(server);
    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
    std::process::exit(0);
}
