import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.*;
import java.util.*;
import kafka.server.*;
import kafka.tools.StorageTool;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.quota.*;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.*;

/**
 * Runs a broker, and the commands on standard input: one a line, with tabs between its words. All
 * share one JVM, since each costs seconds to start. It ends with its input.
 */
public class Broker {
    static String address;
    static Admin admin;
    static Producer<String, String> transaction;

    public static void main(String[] arguments) {
        try {
            start(arguments[0]);
            address = arguments[1];
            admin = Admin.create(Map.of("bootstrap.servers", address));
            var input = new BufferedReader(new InputStreamReader(System.in));
            for (String line; (line = input.readLine()) != null; System.out.println("done"))
                obey(line.split("\t"));
        } catch (Throwable error) {
            error.printStackTrace();
        }
        Runtime.getRuntime().halt(0);
    }

    static void start(String file) throws Exception {
        String[] format = {"format", "--ignore-formatted", "-t", "V2VpcldlaXJXZWlyV2Vpcg", "-c", file,
                           "--add-scram", "SCRAM-SHA-256=[name=weir,password=secret]"};
        StorageTool.execute(format, System.err);
        new KafkaRaftServer(KafkaConfig.fromProps(Utils.loadProps(file)), Time.SYSTEM).startup();
    }

    static void obey(String[] words) throws Exception {
        switch (words[0]) {
            case "ready" -> admin.describeCluster().nodes().get();
            case "create" -> {
                var topic = new NewTopic(words[1], Integer.parseInt(words[2]), (short) 1);
                admin.createTopics(List.of(topic.configs(settings(words, 3)))).all().get();
            }
            case "delete" -> admin.deleteTopics(List.of(words[1])).all().get();
            case "throttle" -> {
                var client = new ClientQuotaEntity(Map.of(ClientQuotaEntity.CLIENT_ID, words[1]));
                var rate = new ClientQuotaAlteration.Op("consumer_byte_rate", Double.valueOf(words[2]));
                admin.alterClientQuotas(List.of(new ClientQuotaAlteration(client, List.of(rate)))).all().get();
            }
            case "begin" -> {
                transaction = producer(Map.of("transactional.id", "test"));
                transaction.initTransactions();
                transaction.beginTransaction();
                for (int i = Integer.parseInt(words[2]); i > 0; i--)
                    transaction.send(new ProducerRecord<>(words[1], 0, null, words[3]));
                transaction.flush();
            }
            case "commit" -> transaction.commitTransaction();
            case "abort" -> transaction.abortTransaction();
            case "debezium" -> capture(words[1], settings(words, 2));
            default -> throw new IllegalArgumentException(words[0]);
        }
    }

    static Map<String, String> settings(String[] words, int first) {
        var settings = new HashMap<String, String>();
        for (int i = first; i < words.length; i += 2)
            settings.put(words[i], words[i + 1]);
        return settings;
    }

    static Producer<String, String> producer(Map<String, String> settings) {
        var all = new HashMap<String, Object>(settings);
        all.put("bootstrap.servers", address);
        return new KafkaProducer<>(all, new StringSerializer(), new StringSerializer());
    }

    /** Sends all that Debezium says, from now on, to one topic. */
    static void capture(String topic, Map<String, String> settings) {
        var properties = new Properties();
        var producer = producer(Map.of());
        properties.putAll(settings);
        new Thread(DebeziumEngine.create(Json.class)
            .using(properties)
            .using((success, message, error) -> System.err.println(message + " " + error))
            .notifying(event -> producer.send(new ProducerRecord<>(topic, event.key(), event.value())))
            .build()).start();
    }
}
