//! Gives the library the driver's SONAME. Once it is loaded by its path, the loader answers a request for the driver
//! with it, though no file of the driver's name exists for a program to find by accident.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libcuda.so");
    }
}
