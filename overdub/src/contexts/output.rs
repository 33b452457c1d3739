use std::fmt::{Arguments, Write};

use overdub_ir::{Callback, Stream};

/// Takes what annotated code prints, to look at or to print later. Unlike [`slice_io`](crate::slice_io), it needs no
/// IR, and formats the text at once.
///
/// ```
/// # use overdub::prelude::*;
/// #[overdub]
/// fn add(a: i32, b: i32) -> i32 {
///     println!("{a} + {b}");
///     a + b
/// }
///
/// let mut capture = overdub::contexts::Capture::new();
/// assert_eq!(capture.run(|| add(2, 3)), 5);
/// assert_eq!(capture.stdout(), "2 + 3\n");
/// capture.into_callback().run()?; // prints it now
/// # Ok::<(), overdub::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Capture {
    runs: Vec<(Stream, String)>,
}

#[crate::context]
impl Capture {
    #[replace(print!)]
    fn print(&mut self, text: Arguments<'_>) {
        self.add(Stream::Stdout, text, "");
    }

    #[replace(println!)]
    fn println(&mut self, text: Arguments<'_>) {
        self.add(Stream::Stdout, text, "\n");
    }

    #[replace(eprint!)]
    fn eprint(&mut self, text: Arguments<'_>) {
        self.add(Stream::Stderr, text, "");
    }

    #[replace(eprintln!)]
    fn eprintln(&mut self, text: Arguments<'_>) {
        self.add(Stream::Stderr, text, "\n");
    }
}

impl Capture {
    /// A capture that holds nothing.
    pub fn new() -> Capture {
        Capture::default()
    }

    fn add(&mut self, stream: Stream, text: Arguments<'_>, ending: &str) {
        let run = match self.runs.last_mut() {
            Some(last) if last.0 == stream => last,
            _ => self.runs.push_mut((stream, String::new())),
        };
        write!(run.1, "{text}{ending}").expect("a formatting trait returned an error, as `print!` would report");
    }

    fn text(&self, stream: Stream) -> String {
        self.runs.iter().filter(|run| run.0 == stream).map(|run| &*run.1).collect()
    }

    /// What `print!` and `println!` gave.
    pub fn stdout(&self) -> String {
        self.text(Stream::Stdout)
    }

    /// What `eprint!` and `eprintln!` gave.
    pub fn stderr(&self) -> String {
        self.text(Stream::Stderr)
    }

    /// All of the text as deferred IO, in its order.
    pub fn into_callback(self) -> Callback {
        Callback::new(move |output| {
            self.runs.iter().try_for_each(|(stream, text)| output.print(*stream, format_args!("{text}")))
        })
    }
}
