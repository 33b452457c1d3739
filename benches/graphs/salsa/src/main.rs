//! One case of the benchmark on salsa. It prints the time and the checksum.
//!
//! Queries are keyed by salsa's own ids, so nothing is interned. Where the structure is fixed, it is a plain table that
//! salsa doesn't track, so each query has the fewest dependencies.

#[expect(dead_code, reason = "salsa needn't be told what a link read before")]
#[path = "../../cases.rs"]
mod cases;

use std::sync::OnceLock;

use salsa::plumbing::AsId;
use salsa::{Database, DatabaseImpl, Setter};

use self::cases::{CASES, Case, Edit, Kind, Spec, mix, sign};

/// `number` is the value of an input, or the node that a link reads if it can be rewired.
#[salsa::input]
struct Node {
    #[returns(copy)]
    number: u64,
}

struct Table {
    specs: Vec<Spec>,
    nodes: Vec<Node>,
    is_rewired: bool,
}

static TABLE: OnceLock<Table> = OnceLock::new();

fn read(db: &dyn Database, table: &Table, place: usize) -> u64 {
    let node = table.nodes[place];
    if let Spec::Input = table.specs[place] { node.number(db) } else { value(db, node) }
}

#[salsa::tracked(returns(copy))]
fn value(db: &dyn Database, node: Node) -> u64 {
    let table = TABLE.get().unwrap();
    match table.specs[node.as_id().index() as usize] {
        Spec::Input => unreachable!("inputs are read directly"),
        Spec::Mix(a) if table.is_rewired && matches!(table.specs[a], Spec::Input) => {
            mix(read(db, table, node.number(db) as usize))
        }
        Spec::Mix(a) => mix(read(db, table, a)),
        Spec::Sign(a) => sign(read(db, table, a)),
        Spec::Add(a, b) => read(db, table, a).wrapping_add(read(db, table, b)),
    }
}

fn measure(case: &Case) -> (f64, u64) {
    let (mut db, specs) = (DatabaseImpl::new(), case.specs());
    let first_number = |(place, spec): (usize, &Spec)| if let Spec::Mix(a) = *spec { a } else { place } as u64;
    let nodes: Vec<Node> = specs.iter().enumerate().map(|spec| Node::new(&db, first_number(spec))).collect();
    assert!(nodes.iter().zip(0..).all(|(node, place)| node.as_id().index() == place));
    let table = TABLE.get_or_init(|| Table { specs, nodes, is_rewired: matches!(case.kind, Kind::Rewiring | Kind::Narrow) });
    (0..case.nodes).for_each(|place| _ = read(&db, table, place));
    case.measure(|edit, demanded| {
        let (place, number) = match edit {
            Edit::Set { input, value } => (input, value),
            Edit::Rewire { node, new, .. } => (node, new as u64),
        };
        table.nodes[place].set_number(&mut db).to(number);
        read(&db, table, demanded)
    })
}

fn main() {
    let case: usize = std::env::args().nth(1).and_then(|case| case.parse().ok()).expect("the number of a case");
    // salsa recurses along a chain.
    let thread = std::thread::Builder::new().stack_size(1 << 30).spawn(move || measure(&CASES[case]));
    let (time, checksum) = thread.unwrap().join().unwrap();
    println!("{time} {checksum}");
}
