//! Headless Chromium, driven by the DevTools protocol over a pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::skip;

const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync --disable-extensions";

pub struct Browser {
    process: Child,
    messages: Receiver<Value>,
    folder: PathBuf,
    session: Option<String>,
    last_id: u64,
    /// Errors and warnings of the page, and requests for anything but the page.
    problems: Vec<Value>,
    url: String,
    has_loaded: bool,
}

fn find_chromium() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let candidates = ["chromium", "chromium-browser", "google-chrome"].into_iter();
    let mut on_path = candidates.flat_map(|name| std::env::split_paths(&path).map(move |folder| folder.join(name)));
    std::env::var_os("OVERDUB_CHROMIUM").map(PathBuf::from).or_else(|| on_path.find(|file| file.is_file()))
}

impl Browser {
    pub fn start(name: &str) -> Option<Browser> {
        let Some(chromium) = find_chromium() else {
            skip("the pages in a browser; run scripts/install_chromium, or set OVERDUB_CHROMIUM");
            return None;
        };
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("browser-{name}"));
        let _ = std::fs::remove_dir_all(&folder);
        std::fs::create_dir_all(&folder).unwrap();
        // Chromium takes its pipe on descriptors 3 and 4, and as root it starts only without its sandbox.
        let script =
            r#"[ "$(id -u)" != 0 ] || set -- "$@" --no-sandbox; exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null"#;
        let mut command = Command::new("sh");
        command.args(["-c", script]).arg(chromium).args(FLAGS.split_whitespace());
        command.arg(format!("--user-data-dir={}", folder.join("profile").display()));
        let errors = std::fs::File::create(folder.join("stderr.txt")).unwrap();
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors).spawn().unwrap();
        let (output, (sender, messages)) = (BufReader::new(process.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            let mut messages = output.split(0).map_while(|bytes| serde_json::from_slice(&bytes.ok()?).ok());
            messages.try_for_each(|message| sender.send(message))
        });
        let (session, last_id, problems, url, has_loaded) = Default::default();
        let mut browser = Browser { process, messages, folder, session, last_id, problems, url, has_loaded };
        let target = browser.send("Target.createTarget", json!({ "url": "about:blank" }));
        let attached =
            browser.send("Target.attachToTarget", json!({ "targetId": target["targetId"], "flatten": true }));
        browser.session = attached["sessionId"].as_str().map(String::from);
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.send(&format!("{domain}.enable"), json!({}));
        }
        let screen = json!({ "width": 1280, "height": 720, "deviceScaleFactor": 1, "mobile": false });
        browser.send("Emulation.setDeviceMetricsOverride", screen);
        browser.prefer("light");
        Some(browser)
    }

    fn receive(&mut self) -> Value {
        let message = self.messages.recv_timeout(Duration::from_secs(120));
        let message = message.unwrap_or_else(|cause| panic!("Chromium: {cause}; see {}", self.folder.display()));
        let url = message["params"]["request"]["url"].as_str().unwrap_or_default();
        match message["method"].as_str().unwrap_or_default() {
            "Page.loadEventFired" => self.has_loaded = true,
            "Network.requestWillBeSent" if url == self.url || url == "data:," => {}
            "Network.requestWillBeSent" | "Runtime.exceptionThrown" | "Runtime.consoleAPICalled" | "Log.entryAdded" => {
                self.problems.push(message.clone());
            }
            _ => {}
        }
        message
    }

    fn send(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut request = json!({ "id": self.last_id, "method": method, "params": params });
        self.session.iter().for_each(|session| request["sessionId"] = json!(session));
        self.process.stdin.as_ref().unwrap().write_all(format!("{request}\0").as_bytes()).unwrap();
        let id = self.last_id;
        let mut reply = std::iter::repeat_with(|| self.receive()).find(|message| message["id"] == id).unwrap();
        assert!(reply["error"].is_null(), "{method}: {reply}");
        reply["result"].take()
    }

    /// Opens a page from a file, and returns what went wrong as it loaded.
    pub fn load(&mut self, html: &str) -> Vec<Value> {
        let path = self.folder.join(format!("{}.html", self.last_id));
        std::fs::write(&path, html).unwrap();
        let escape = |byte: u8| if byte == b'/' { "/".into() } else { format!("%{byte:02X}") };
        let url = format!("file://{}", path.to_str().unwrap().bytes().map(escape).collect::<String>());
        self.url = self.evaluate(&format!("new URL({}).href", json!(url))).as_str().unwrap().into();
        self.has_loaded = false;
        self.send("Page.navigate", json!({ "url": url }));
        while !self.has_loaded {
            self.receive();
        }
        self.evaluate("new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))");
        std::mem::take(&mut self.problems)
    }

    #[track_caller]
    pub fn open(&mut self, html: &str) {
        assert_eq!(self.load(html), [Value::Null; 0]);
    }

    fn evaluate(&mut self, script: &str) -> Value {
        let mut reply =
            self.send("Runtime.evaluate", json!({ "expression": script, "returnByValue": true, "awaitPromise": true }));
        assert!(reply["exceptionDetails"].is_null(), "{script}: {reply}");
        reply["result"]["value"].take()
    }

    /// The value of a script. Nothing may have gone wrong in the page so far.
    #[track_caller]
    pub fn value(&mut self, script: &str) -> Value {
        let value = self.evaluate(script);
        assert_eq!(self.problems, [Value::Null; 0]);
        value
    }

    /// The text of each visible element that a selector matches.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        serde_json::from_value(
            self.value(&format!("{all}.filter((e) => e.checkVisibility()).map((e) => e.textContent)")),
        )
        .unwrap()
    }

    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        self.texts(selector).join("|")
    }

    /// Presses keys, given by their names with spaces between them.
    pub fn press(&mut self, keys: &str) {
        for key in keys.split(' ').map(|key| if key == "Space" { " " } else { key }) {
            let text = if key.len() == 1 { key } else { "" };
            self.send("Input.dispatchKeyEvent", json!({ "type": "keyDown", "key": key, "text": text }));
            self.send("Input.dispatchKeyEvent", json!({ "type": "keyUp", "key": key }));
        }
    }

    pub fn write(&mut self, text: &str) {
        self.send("Input.insertText", json!({ "text": text }));
    }

    /// `event` is `Moved`, `Pressed`, `Released` or `Wheel`.
    pub fn mouse(&mut self, event: &str, [x, y]: [f64; 2]) {
        let mut params = json!({ "type": format!("mouse{event}"), "x": x, "y": y, "deltaX": 0, "deltaY": -200 });
        if matches!(event, "Pressed" | "Released") {
            (params["button"], params["clickCount"]) = (json!("left"), json!(1));
        }
        self.send("Input.dispatchMouseEvent", params);
        self.evaluate("new Promise(requestAnimationFrame)");
    }

    pub fn click(&mut self, point: [f64; 2]) {
        ["Moved", "Pressed", "Released"].into_iter().for_each(|event| self.mouse(event, point));
    }

    /// A point near the start of the first element that a selector matches and that has this text in it.
    #[track_caller]
    pub fn point(&mut self, selector: &str, text: &str) -> [f64; 2] {
        let found = format!(
            "[...document.querySelectorAll({})].find((e) => e.textContent.includes({}))",
            json!(selector),
            json!(text)
        );
        let script =
            format!("((e) => (e.scrollIntoView({{ block: 'nearest' }}), e.getBoundingClientRect().toJSON()))({found})");
        let area = self.value(&script);
        ["left", "top"].map(|side| area[side].as_f64().unwrap() + 10.0)
    }

    /// Sets the system's colour scheme: `light` or `dark`.
    pub fn prefer(&mut self, scheme: &str) {
        self.send(
            "Emulation.setEmulatedMedia",
            json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] }),
        );
    }

    /// Saves a PNG, if `OVERDUB_SCREENSHOTS` names a folder.
    pub fn screenshot(&mut self, name: &str) {
        let Some(folder) = std::env::var_os("OVERDUB_SCREENSHOTS") else { return };
        self.evaluate("new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn, 50)))");
        let encoded = self.send("Page.captureScreenshot", json!({}))["data"].take();
        let bytes = self.evaluate(&format!("[...atob({encoded})].map((byte) => byte.charCodeAt())"));
        let path = Path::new(&folder).join(format!("{name}.png"));
        std::fs::write(path, serde_json::from_value::<Vec<u8>>(bytes).unwrap()).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
