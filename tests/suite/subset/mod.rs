//! One test for each row of the tables in `docs/subset.md`, named after it.
#![allow(clippy::all, reason = "the forms are under test, whether or not they are good style")]

mod arrays;
mod borrows;
mod calls;
mod control;
mod data;
mod iterators;
mod macros;
mod mistranslations;
mod ownership;
mod sizes;
mod strided;

#[test]
fn each_row_of_the_manual_has_its_test() {
    let sources = [
        include_str!("arrays.rs"),
        include_str!("calls.rs"),
        include_str!("control.rs"),
        include_str!("data.rs"),
        include_str!("iterators.rs"),
        include_str!("macros.rs"),
        include_str!("strided.rs"),
    ]
    .concat();
    let rows =
        include_str!("../../../docs/subset.md").lines().filter_map(|line| line.strip_prefix("| **")?.split_once("**"));
    let names: Vec<String> = rows.map(|row| row.0.to_lowercase().replace(' ', "_")).collect();
    assert!(names.len() > 20);
    for name in names {
        assert!(sources.contains(&format!("#[test]\nfn {name}() {{")), "the row {name} has no test");
    }
}
