//! The runner: several processes, stored jobs and bad files.

use std::net::TcpListener;
use std::process::Stdio;

use overdub::prelude::*;
use overdub::stablehlo::{Sharding, read_result};

use super::traces::{interpreted, training};
use super::{Jobs, literals};

#[test]
fn two_processes_share_a_job_over_the_loopback() {
    let (mut jobs, (traced, arguments)) = (Jobs::new("processes"), training());
    let export = traced.stablehlo().unwrap().shard(&Sharding::over(4).argument(0, 0).result(2, 0)).unwrap();
    jobs.add("training", &export, &arguments, interpreted(&traced, &arguments));
    let coordinator = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let processes = ["0", "1"].map(|process| {
        let mut command = jobs.command(2);
        command.args([
            "--processes",
            "2",
            "--process",
            process,
            "--coordinator",
            &coordinator,
            "--address",
            "127.0.0.1",
        ]);
        // gRPC would send even these addresses to a proxy.
        command.env("no_proxy", "127.0.0.1").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    });
    processes.map(|process| process.wait_with_output().unwrap()).iter().for_each(|output| jobs.check(output));
}

#[test]
fn a_stored_job_runs_and_bad_ones_are_named() {
    let (mut jobs, x) = (Jobs::new("files"), [1.0, 2.0]);
    let export = (lazy(&x) * 2.0).stablehlo().unwrap();
    let stored = jobs.add("stored", &export, (), Ok(vec![literals(&[2.0, 4.0])]));
    std::fs::write(stored.join("program.mlir"), include_str!("doubled.mlir")).unwrap();
    let newer = jobs.add("newer", &export, (), Err("doesn't start with".into()));
    std::fs::write(newer.join("program.mlir"), export.to_string().replace("stablehlo 1", "stablehlo 2")).unwrap();
    let longer = jobs.add("longer", &export, (), Err("argument0.npy holds float64(3,)".into()));
    lazy(&[1.0; 3]).stablehlo().unwrap().save(&longer, ()).unwrap();
    std::fs::write(longer.join("program.mlir"), export.to_string()).unwrap();
    jobs.add(
        "wider",
        &export.shard(&Sharding::over(8)).unwrap(),
        (),
        Err("exported for 8 devices, but there are 4".into()),
    );
    jobs.run();

    assert!(
        read_result::<f32>(&stored, 0).unwrap_err().message().ends_with("its elements are `<f8`, which is not `f32`")
    );
    assert!(read_result::<f64>(&stored, 1).unwrap_err().message().contains("result1.npy"));
    let whole = std::fs::read(stored.join("result0.npy")).unwrap();
    for len in 0..whole.len() {
        std::fs::write(stored.join("result0.npy"), &whole[..len]).unwrap();
        assert!(read_result::<f64>(&stored, 0).is_err(), "{len}");
    }
}
