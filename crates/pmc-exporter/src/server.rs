//! The HTTP server. One thread serves a fixed number of connections, each with a small buffer. A new
//! one takes the place of the one that has been idle longest, so no client can keep a scrape out.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, LocalSet, spawn_blocking, spawn_local, yield_now};
use tokio::time::sleep;

use crate::subjects::Subjects;
use crate::{exposition, profiles};

const CONNECTIONS_MAX: usize = 128;
const HEAD_MAX: usize = 16 << 10;
/// How long a connection may wait for a whole request.
const PATIENCE: Duration = Duration::from_secs(30);
/// How often services are looked for.
const LOOK: Duration = Duration::from_secs(1);
const TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

struct Shared {
    subjects: RefCell<Subjects>,
    has_profiles: bool,
}

/// Whether a connection is waiting for a profile, and when it began or last had a request.
type Activity = Cell<(bool, Instant)>;

fn response(
    status: StatusCode,
    kind: &'static str,
    body: impl Into<Bytes>,
) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().extend(
        [(CONTENT_TYPE, kind), (X_CONTENT_TYPE_OPTIONS, "nosniff")]
            .map(|(name, value)| (name, HeaderValue::from_static(value))),
    );
    response
}

async fn answer(
    request: Request<Incoming>,
    shared: &Shared,
    activity: &Activity,
) -> Response<Full<Bytes>> {
    let say = |status, text: &str| response(status, TEXT, format!("{text}\n"));
    activity.set((false, Instant::now()));
    match request.uri().path() {
        _ if ![Method::GET, Method::HEAD].contains(request.method()) => {
            say(StatusCode::METHOD_NOT_ALLOWED, "use GET")
        }
        "/metrics" => {
            response(StatusCode::OK, TEXT, exposition::scrape(&mut shared.subjects.borrow_mut()))
        }
        "/debug/pprof/profile" if shared.has_profiles => {
            let query = request.uri().query().unwrap_or_default().to_owned();
            activity.set((true, Instant::now()));
            let result = spawn_blocking(move || profiles::profile(&query)).await;
            activity.set((false, Instant::now()));
            match result.expect("taking a profile does not panic") {
                Ok(profile) => response(StatusCode::OK, "application/octet-stream", profile),
                Err((status, why)) => say(status, &why),
            }
        }
        "/debug/pprof/profile" => {
            say(StatusCode::NOT_FOUND, "profiles are off; start pmc_exporter with --profiles")
        }
        path => say(
            if path == "/" { StatusCode::OK } else { StatusCode::NOT_FOUND },
            "pmc_exporter has its counters at /metrics",
        ),
    }
}

async fn accept<T>(listener: std::net::TcpListener, shared: Rc<Shared>) -> io::Result<T> {
    let (listener, mut open) =
        (TcpListener::from_std(listener)?, Vec::<(Rc<Activity>, JoinHandle<()>)>::new());
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(10)).await;
            continue;
        };
        open.retain(|(_, task)| !task.is_finished());
        let idlest = (0..open.len()).min_by_key(|&at| open[at].0.get());
        idlest
            .filter(|_| open.len() >= CONNECTIONS_MAX)
            .inspect(|&at| open.swap_remove(at).1.abort());
        let (shared, activity) = (Rc::clone(&shared), Rc::new(Cell::new((false, Instant::now()))));
        let its = Rc::clone(&activity);
        let connection = async move {
            let service = service_fn(|request| async {
                Ok::<_, Infallible>(answer(request, &shared, &its).await)
            });
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new())
                .header_read_timeout(PATIENCE)
                .max_buf_size(HEAD_MAX)
                .half_close(true);
            let _ = http.serve_connection(TokioIo::new(stream), service).await;
        };
        open.push((activity, spawn_local(connection)));
        yield_now().await;
    }
}

/// Serves until the process is ended.
pub fn serve<T>(
    listener: std::net::TcpListener,
    subjects: Subjects,
    has_profiles: bool,
) -> io::Result<T> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(2)
        .build()?;
    let (shared, tasks) =
        (Rc::new(Shared { subjects: RefCell::new(subjects), has_profiles }), LocalSet::new());
    let looker = Rc::clone(&shared);
    tasks.spawn_local(async move {
        loop {
            sleep(LOOK).await;
            looker.subjects.borrow_mut().look();
        }
    });
    tasks.block_on(&runtime, accept(listener, shared))
}
