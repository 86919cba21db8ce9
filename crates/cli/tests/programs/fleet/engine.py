"""Runs the statements on standard input, and prints their rows as CSV. Usage: engine.py spark|clickhouse"""

import csv
import sys


def spark():
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local[*]").config("spark.ui.enabled", "false")
    builder = builder.config("spark.driver.bindAddress", "127.0.0.1").config("spark.driver.host", "127.0.0.1")
    # Spark's Snappy takes any machine that has musl installed for one without glibc, and then fails to load.
    builder = builder.config("spark.sql.parquet.compression.codec", "zstd")
    session = builder.config("spark.sql.shuffle.partitions", "4").config("spark.driver.memory", "8g").getOrCreate()
    session.sparkContext.setLogLevel("ERROR")
    return lambda statement: csv.writer(sys.stdout, lineterminator="\n").writerows(session.sql(statement).collect())


def clickhouse():
    from chdb.session import Session

    session = Session()
    return lambda statement: print(str(session.query(statement, "CSV") or ""), end="")


run = {"spark": spark, "clickhouse": clickhouse}[sys.argv[1]]()
for statement in sys.stdin.read().split(";"):
    if statement.strip():
        run(statement)
