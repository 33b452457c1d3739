//! The viewer's pages, in a real browser, and its other output.

mod browser;
mod diagrams;
mod files;
mod functions;

use overdub::contexts::Tracer;
use overdub::prelude::*;

use self::browser::Browser;

/// It would end the page's script, run one of its own and fetch a file, if it didn't stay text.
const MARKUP: &str = "</script><!--<script>document.title='ran'</script><img src=\"missing.png\">&amp;\\";

#[overdub]
fn fib(n: u32) -> u32 {
    if n < 2 { n } else { fib(n - 1) + fib(n - 2) }
}

fn traced_fib() -> Tracer {
    let mut tracer = Tracer::new();
    tracer.run(|| fib(3));
    tracer
}

/// One browser serves all the checks, since it takes a while to start.
#[test]
fn the_pages_work_in_a_browser() {
    let Some(browser) = &mut Browser::start("pages") else { return };
    let faulty =
        browser.load("<link rel=icon href=data:,><img src=missing.png><script>console.error(1); fault</script>");
    let kinds: Vec<_> = faulty.iter().filter_map(|problem| problem["method"].as_str()).collect();
    for kind in ["Network.requestWillBeSent", "Runtime.consoleAPICalled", "Runtime.exceptionThrown"] {
        assert!(kinds.contains(&kind), "the browser would miss {kind}");
    }
    diagrams::check(browser);
    functions::check(browser);
}
