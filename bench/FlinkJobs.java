import com.sun.management.OperatingSystemMXBean;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.TaskManagerOptions;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/**
 * A Flink cluster in one process, whose arguments are settings as NAME=VALUE.
 *
 * Each line of input is a job: statements separated by semicolons, the last an INSERT.  The answer
 * is a line with its seconds and its CPU seconds.  The cluster ends when the input does.
 */
public class FlinkJobs {
    public static void main(String[] arguments) {
        try {
            serve(arguments);
        } catch (Throwable error) {
            error.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    static void serve(String[] arguments) throws Exception {
        var settings = new Configuration();
        for (String argument : arguments) {
            String[] parts = argument.split("=", 2);
            settings.setString(parts[0], parts[1]);
        }
        var cluster = new MiniCluster(new MiniClusterConfiguration.Builder()
            .setConfiguration(settings)
            .setNumSlotsPerTaskManager(settings.get(TaskManagerOptions.NUM_TASK_SLOTS))
            .build());
        cluster.start();
        settings.setString("execution.target", "remote");
        settings.setString("rest.port", String.valueOf(cluster.getRestAddress().get().getPort()));

        var system = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null;) {
            var tables = TableEnvironment.create(settings);
            TableResult result = null;
            System.gc(); // A job does not pay for the last one's garbage.
            for (String statement : line.split(";"))
                result = tables.executeSql(statement);

            long cpu = system.getProcessCpuTime();
            var job = cluster.requestJobResult(result.getJobClient().get().getJobID()).get();
            cpu = system.getProcessCpuTime() - cpu;
            long milliseconds =
                job.toJobExecutionResult(FlinkJobs.class.getClassLoader()).getNetRuntime();
            System.out.println(milliseconds / 1e3 + " " + cpu / 1e9);
        }
    }
}
