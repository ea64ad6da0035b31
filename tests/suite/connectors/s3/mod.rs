//! The S3 store, against a mock and against MinIO, both on loopback.

mod answers;
mod credentials;
mod minio;
mod mock;
mod numbered;
